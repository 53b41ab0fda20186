"""Amaranth components, Verilog export and synthesis."""
