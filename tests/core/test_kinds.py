import ast
import pkgutil
import re
from pathlib import Path

import pytest

from htmtwin.design import load_design, parse_design, preset_names
from htmtwin.errors import InputError
from htmtwin.kinds import kind_of, own_kinds

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", own_kinds(), ids=lambda kind: kind.design.path)
def test_every_part_of_a_kind_exists(kind):
    assert all(callable(getattr(kind.trainer, name)) for name in ("fit", "classify", "draw"))
    assert all(pkgutil.resolve_name(part.path) for part in vars(kind).values() if hasattr(part, "path"))


def test_every_kind_has_a_preset():
    used = [kind_of(load_design(name)) for name in preset_names()]
    assert [kind for kind in own_kinds() if kind not in used] == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"training": {"epochs": 2}}, "'pooler.kind: coincidence' is missing, which 'training' needs"),
        ({"pooler": {"threshold": 8}}, "'pooler.kind: coincidence' is missing, which 'pooler.threshold' needs"),
        ({"pooler": {"kind": "block"}, "training": {}}, "unknown key 'training'"),
        ({"clases": 3}, "unknown key 'clases'; did you mean 'classes'"),
    ],
)
def test_keys_of_another_kind_are_told_what_they_lack(keys, message):
    with pytest.raises(InputError, match=message):
        parse_design(keys)


def type_tests(source):
    """The lines that branch on whether something is one sort of design or of core. An assertion only informs mypy."""
    tree = ast.parse(source)
    asserted = {inner for node in ast.walk(tree) if isinstance(node, ast.Assert) for inner in ast.walk(node)}
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name("isinstance" | "issubclass"), args=[_, named]) | ast.MatchClass(cls=named):
                pass
            case ast.Compare(left=ast.Call(func=ast.Name("type")), comparators=[named]):
                pass
            case _:
                continue
        if node not in asserted and re.search(r"\w(Design|Core|Pipeline)\b", ast.unparse(named)):
            yield node.lineno


@pytest.mark.parametrize(
    "line",
    [
        "a = sent(core) if isinstance(core, FrameCore) else None",
        "isinstance(trace.design, WordDesign)",
        "isinstance(load(name), (int, designs.BlockDesign))",
        "type(design) is RawDesign",
        "match design:\n  case RawDesign(): pass",
    ],
)
def test_the_search_finds_a_type_test(line):
    assert list(type_tests(line))


def test_no_code_tests_the_type_of_a_design_or_a_core():
    folders = ("htmtwin", "golden", "hdl", "sim", "analog")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert len(sources) > 200
    assert [f"{path}:{line}" for path in sources for line in type_tests(path.read_text("utf-8"))] == []
