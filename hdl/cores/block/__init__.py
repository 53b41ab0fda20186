"""The hardware of the `block` design."""
