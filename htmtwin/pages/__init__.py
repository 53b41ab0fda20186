"""Finding the characters in a scan or a photo."""
