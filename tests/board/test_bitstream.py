"""`htmtwin bitstream`, short of place and route, which takes minutes."""

import json

import pytest

from htmtwin.hdl import yowasp
from htmtwin.hdl.synth.targets import ECP5


@pytest.fixture
def tools_reaching(monkeypatch):
    """Stand-ins for the tools, which report this Fmax. Gives the files that each of them found."""

    def patch(fmax):
        found = {}

        def run(program, *arguments, folder):
            found[program] = {path.name: path.read_text() for path in folder.iterdir()}
            sites = {site: {"used": 1, "available": 2} for site in ECP5.sites}
            report = json.dumps({"fmax": {"clk": {"achieved": fmax}}, "utilization": sites})
            (
                folder / {"yosys": "yosys.log", "nextpnr-ecp5": "nextpnr.json", "ecppack": "htm_board.bit"}[program]
            ).write_text(report)

        monkeypatch.setattr(yowasp, "run", run)
        return found

    return patch


def test_the_tools_get_the_uart_on_the_boards_pins(htmtwin, tools_reaching, tmp_path):
    found = tools_reaching(60)
    finished = htmtwin("bitstream", "tiny", "--baud", 3_000_000, "--out", "run")
    assert (finished.status, (tmp_path / "run/htm_board.bit").exists()) == (0, True)
    assert "not been run on a physical board" in finished.out
    assert "lasts 25/3 clocks" in found["yosys"]["htm_uart.v"]
    for port, site in (("uart_0__rx__io", "M1"), ("uart_0__tx__io", "L4"), ("clk25_0__io", "G2")):
        assert f'LOCATE COMP "{port}" SITE "{site}";' in found["nextpnr-ecp5"]["htm_board.lpf"]


def test_a_design_that_misses_the_clock_leaves_no_bitstream(htmtwin, tools_reaching, tmp_path, monkeypatch):
    tools_reaching(24.9)
    monkeypatch.setattr("htmtwin.hdl.board.bitstream.export_uart", lambda *given: None)
    (tmp_path / "htm_board.bit").write_text("from an earlier run")
    finished = htmtwin("bitstream", "tiny", "--out", ".")
    assert (finished.status, (tmp_path / "htm_board.bit").exists()) == (2, False)
    assert "reaches 24.9 MHz, short of the board's 25" in finished.err


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--board", "ulx3s-25"), "did you mean 'ulx3s-25f'?"), (("--baud", 4_000_000), "9,600 to 3,000,000")],
)
def test_bad_options_are_refused_at_once(options, message, htmtwin):
    finished = htmtwin("bitstream", "tiny", *options)
    assert (finished.status, message in finished.err) == (2, True)
