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


def test_no_code_tests_the_type_of_a_design():
    names = "|".join(["PipelineDesign", *(kind.design.path.partition(":")[2] for kind in own_kinds())])
    sources = [
        path for folder in ("htmtwin", "golden", "hdl", "sim", "analog") for path in (ROOT / folder).rglob("*.py")
    ]
    assert [path for path in sources if re.search(rf"isinstance\([\w.]+, \(?({names})\b", path.read_text())] == []
