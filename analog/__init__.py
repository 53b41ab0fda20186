"""Memristive devices and circuits."""
