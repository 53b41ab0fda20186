"""Taking a sequence memory through a file."""
