"""The recognizer with the counting memory. Its pooler is that of `recognizer/`."""
