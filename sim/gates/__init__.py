"""Running frames through a netlist of standard cells, to count what toggles."""
