"""The hardware of the integer hierarchy."""
