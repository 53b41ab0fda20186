"""The word stage behind a trained recognizer."""
