"""The hardware of the learning recognizer."""
