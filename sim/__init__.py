"""Benches, simulator runners and the scoreboard."""
