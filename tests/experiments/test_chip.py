import pytest
from crossbars import trained
from liberty import LIBRARY

from htmtwin.errors import InputError
from htmtwin.experiments import chip
from htmtwin.sim.gates.crossbar import FastTiles


def test_both_chips_stand_in_one_table_whose_lines_add_up(htmtwin, tmp_path, monkeypatch):
    trained("crossbar-tiny").save("tiny.htm")
    (tmp_path / "cells.lib").write_text(LIBRARY)
    calls, simulate = [], chip.simulate_crossbar_gates
    monkeypatch.setattr(chip, "simulate_crossbar_gates", lambda *given: calls.append(given) or simulate(*given))
    options = ("--model", "tiny.htm", "--liberty", "cells.lib", "--data", "sample", "--test", 10)
    found = htmtwin("reproduce", "chip", *options, "--json", "--out", "run").json
    reported = htmtwin("report", "run")
    assert reported.status == 0 and "unfinished" not in reported.out

    bills = {name: {line["part"]: line for line in lines} for name, lines in found["bills"].items()}
    assert {line["process"] for line in bills["crossbar"].values()} == {"cells.lib", "sky130 (SRAM22)", "generic", ""}
    assert len(found["tables"]["The whole bill"]) == sum(map(len, bills.values()))
    costs, period_s = found["costs"], bills["crossbar"]["whole chip"]["busy_s"]
    assert period_s > costs["image_seconds"] > 0
    tiles_j = costs["read_joules"] + costs["idle_watts"] * (period_s - costs["image_seconds"])
    for name, joules, area in (("crossbar", tiles_j, sum(costs["areas_mm2"].values())), ("all digital", 0, 0)):
        cells, whole = found["standard_cells"][name], bills[name]["whole chip"]
        assert whole["image_j"] * 1e9 == pytest.approx((cells["frame_j"] + joules) * 1e9)
        assert whole["area_mm2"] == pytest.approx(cells["area_um2"] / 1e6 + area)
        assert whole["busy_s"] * cells["clock_mhz"] * 1e6 == pytest.approx(cells["cycles_per_frame"])
        assert cells["clock_mhz"] <= cells["fmax_mhz"]

    # Tiles that keep the rows of earlier images must not pass for sound ones.
    answer = FastTiles.__call__
    monkeypatch.setattr(
        FastTiles, "__call__", lambda self, port: answer(self, lambda name: port(name) * (name != "clear"))
    )
    with pytest.raises(InputError, match="other results"):
        simulate(*calls[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("chip",), "give one as --liberty"),
        (("chip", "--liberty", "none.lib"), "no Liberty file none.lib"),
        (("chip", "--liberty", "a.lib", "--design", "digits-raw-tiny"), "no normaliser"),
        (("chip", "--liberty", "a.lib", "--design", "digits-continual-tiny"), "for the corrective memory"),
        (("table1", "--device", "rram"), "--device is for `reproduce chip`"),
    ],
)
def test_what_cannot_be_costed_is_refused_before_any_training(htmtwin, tmp_path, monkeypatch, arguments, message):
    (tmp_path / "a.lib").write_text(LIBRARY)
    monkeypatch.delattr(chip, "train")
    done = htmtwin("reproduce", *arguments)
    assert done.status == 2 and message in done.err
