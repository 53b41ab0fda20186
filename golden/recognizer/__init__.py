"""The learning recognizer, in integers. It needs the `learn` extra."""
