"""Faults for a design: drawing them, planting them, and proving on its gates that one can never show."""
