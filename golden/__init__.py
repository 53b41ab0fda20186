"""NumPy models. They never import the hardware, so that neither can borrow the other's mistake."""
