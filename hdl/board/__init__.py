"""A UART top level around any core, and its bitstream."""
