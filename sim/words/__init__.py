"""Checking the word stage's Verilog against its golden model."""
