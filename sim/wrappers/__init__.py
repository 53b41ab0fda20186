"""Modules that put a core behind other ports, and the adapters that let the one check loop see through them."""
