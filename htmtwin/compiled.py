"""The one way that inner loops are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Cache(FunctionCache):
    """Before it loads a compiled loop, Numba sets up all that it would need to compile one. That takes far longer."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def compiled(function: Callable[Arguments, Result], **options: Any) -> Callable[Arguments, Result]:
    """Compile with Numba on first use. Indexes are not checked, so callers must.

    The result is kept on disk, beside the source or under the home folder. Where neither is writable, each process
    compiles again. `options` are Numba's.
    """
    kernel = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # Numba's "no locator available"
        kernel._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Callable[Arguments, Result], kernel)
