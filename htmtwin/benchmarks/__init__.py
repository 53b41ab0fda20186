"""Speed and memory measurements; each module has a `run() -> list[Figure]`."""
