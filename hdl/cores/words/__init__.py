"""The word stage in hardware."""
