"""The AXI4-Lite register block, with its C header and register table."""
