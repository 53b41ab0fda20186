"""Errors that the command line prints as one message. It exits with 2 for those that are the user's to fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A design, data file, trace or option is wrong."""


class MissingTool(RuntimeError):
    """A program or package is not installed; the message says how to get it."""


class WorkerLost(RuntimeError):
    """A job's process died, or ran out of time."""


class Disagreement(RuntimeError):
    """The Verilog that was asked for answers differs from the golden model. The command line exits with 1."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(known)}"
