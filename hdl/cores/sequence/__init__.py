"""The hardware of a design that learns sequences."""
