"""The host's side of a board's UART."""
