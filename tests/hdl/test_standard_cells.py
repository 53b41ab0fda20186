import gzip
import re
import shutil

import pytest
from liberty import AREAS, LEAKAGE_W, LIBRARY

from htmtwin.design import load_design, parse_design
from htmtwin.errors import InputError
from htmtwin.hdl.synth.standard_cells import map_to_cells, read_sta_log

SMALL = parse_design({"image": {"height": 2, "width": 4, "bits": 1}, "pooler": {"n": 1}, "memory": {"bits": 2}})
STA_LOG = """worst slack -0.847
Group                  Internal  Switching    Leakage      Total
Sequential           4.2682e-02 1.4942e-03 2.8400e-07 4.4177e-02  80.0%
Total                5.1452e-02 3.7591e-03 5.6431e-07 5.5212e-02 100.0%
"""


def test_area_and_power_are_those_of_the_netlists_cells(tmp_path):
    library = tmp_path / "my cells é.lib.gz"
    library.write_bytes(gzip.compress(LIBRARY.encode()))
    gates = map_to_cells(SMALL, library, tmp_path)
    cells = re.findall(rf"^  ({'|'.join(AREAS)}) ", (tmp_path / "gates.v").read_text(), re.MULTILINE)
    assert gates.cells == len(cells)
    assert gates.area_um2 == sum(AREAS[cell] for cell in cells) == sum(gates.blocks.values())
    assert gates.blocks["learner_memory"] > SMALL.code_bits * (SMALL.memory.bits + 1) * AREAS["DFF"]
    if shutil.which("sta"):
        assert gates.power_w == pytest.approx(cells.count("DFF") * LEAKAGE_W, rel=0.01)
        assert 100 < gates.fmax_mhz < 3000
    else:
        assert gates.power_w is gates.fmax_mhz is None


def test_openstas_figures_are_read_unless_it_complained():
    assert read_sta_log(STA_LOG) == (5.5212e-02, -0.847)
    for complaint in ("Error: cells.lib, line 3 syntax error", "Warning: gates.v, line 9 module DFF not found."):
        with pytest.raises(InputError, match=complaint):
            read_sta_log(f"{complaint}\n{STA_LOG}")
    with pytest.raises(InputError, match="could not analyse"):
        read_sta_log("")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.lib", b"not a library", "could not map to .*a.lib"), ("a.lib.gz", b"plain", "cannot be unpacked")],
)
def test_a_bad_library_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        map_to_cells(SMALL, tmp_path / name, tmp_path)


def test_what_cannot_be_mapped_is_refused_at_once(tmp_path):
    library = tmp_path / "a.lib"
    with pytest.raises(InputError, match="no Liberty file"):
        map_to_cells(SMALL, library, tmp_path)
    library.write_text(LIBRARY)
    with pytest.raises(InputError, match="cannot start from a model"):
        map_to_cells(SMALL, library, tmp_path, state={})
    with pytest.raises(InputError, match="past the limit"):
        map_to_cells(load_design("digits"), library, tmp_path)
