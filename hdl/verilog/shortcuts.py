"""Quicker forms of the few functions in which Amaranth spends most of an export. They give the same results."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from amaranth.hdl import _ast, _nir

from htmtwin.hdl.aliases import Internal

_patching = threading.RLock()


def _nets(kind: Internal, nets: Internal = ()) -> Internal:
    """Without asserting the type of each net at every copy."""
    return tuple.__new__(kind, (nets,) if isinstance(nets, _nir.Net) else nets)


def _remembered(shape: Callable[[Internal], Internal]) -> Callable[[Internal], Internal]:
    """An expression never changes, but Amaranth works its shape out from its leaves whenever it is asked."""

    def remembered(value: Internal) -> Internal:
        known = value.__dict__
        return known.get("_known_shape") or known.setdefault("_known_shape", shape(value))

    return remembered


_EXPRESSIONS = (_ast.Operator, _ast.Concat, _ast.Slice, _ast.SwitchValue)
_SHORTCUTS = [(_nir.Value, "__new__", _nets), *((kind, "shape", _remembered(kind.shape)) for kind in _EXPRESSIONS)]


@contextmanager
def shortcuts() -> Iterator[None]:
    """Within this block, Amaranth takes them."""
    with _patching, ExitStack() as patches:
        for shortcut in _SHORTCUTS:
            patches.enter_context(mock.patch.object(*shortcut))
        yield
