"""What cores share: the framer, the result sender, the control port and pipeline helpers."""
