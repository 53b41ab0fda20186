"""The papers' experiments and our own."""
