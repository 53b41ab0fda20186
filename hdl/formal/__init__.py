"""Proofs of the hardware's properties on small designs, with SymbiYosys."""
