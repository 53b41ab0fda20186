"""The Amaranth core of each kind of design, the normaliser, the word stage and the control of the circuits."""
