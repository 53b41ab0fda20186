"""Synthesis: FPGAs through Yosys and nextpnr, and standard cells from a Liberty file."""
