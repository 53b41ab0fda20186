"""The golden model of a design that learns sequences."""
