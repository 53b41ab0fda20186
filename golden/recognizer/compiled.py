"""The one way that the recognizer's loops are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile with numba on first use and keep the result on disk. Indexes are not checked, so callers must."""
    return cast(Callable[Arguments, Result], numba.njit(cache=True, nogil=True)(function))
