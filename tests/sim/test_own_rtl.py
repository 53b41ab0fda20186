"""Someone's own RTL gets the right verdict in both simulators: faults fail, and sound but different designs pass.

Builds are slow, so one wrapper around the export holds every variant, and a file selects among them.
"""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import pywellen
from block_designs import random_workload
from tampering import tampered_verilog

from htmtwin.design import load_design
from htmtwin.golden.run import run_golden
from htmtwin.hdl.export import export_verilog
from htmtwin.hdl.top import build_interface
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.build import BUILDERS
from htmtwin.sim.check import Check, Options
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.run import simulate

TINY = load_design("tiny")
CORE, WORKLOAD = FrameCore(build_interface(TINY)), random_workload(TINY, 6, 4)
OPTIONS = Options(timeout=2000, jobs=1)

HELPERS = """
reg [7:0] chosen [0:0]; initial $readmemh("variant.hex", chosen); wire [7:0] variant = chosen[0];
wire complains = variant == 255;
wire beat = s_axis_tvalid && s_axis_tready, result = m_axis_tvalid && m_axis_tready;
wire command = s_ctrl_tvalid && s_ctrl_tready, reply = m_ctrl_tvalid && m_ctrl_tready;
integer beats = 0, frames = 0, stalled = 0, waited = 0, asked = 0, in_reset = 0, since_reset = 0;
reg reply_kept = 0, overrun_kept = 0, match_kept = 0, was_ready = 0;
wire slow_result = waited == 150, slow_command = asked == 90, no_frames = frames == 0 && beats == 0;
always @(posedge clk) begin
  if (beat) beats <= s_axis_tlast ? 0 : beats + 1;
  frames <= frames + (beat && s_axis_tlast) - (result && m_axis_tlast);
  stalled <= m_axis_tvalid && !m_axis_tready ? stalled + 1 : 0;
  waited <= result && m_axis_tlast ? 0 : waited + (real_m_axis_tvalid && !slow_result);
  asked <= command ? 0 : asked + (s_ctrl_tvalid && !slow_command);
  in_reset <= rst ? in_reset + 1 : 0;
  since_reset <= since_reset + 1;
  if (reply) reply_kept <= 0;
  if (beat && s_axis_tlast) overrun_kept <= 0;
  match_kept <= 0;
  was_ready <= m_axis_tready;
  if (complains && result && m_axis_tuser[1]) begin $write("short frame: "); $error("boom"); end
  if (rst) begin
    {beats, frames, stalled, waited, asked, since_reset} <= 0;
    reply_kept <= in_reset == 0 && cycle > 2 && real_m_ctrl_tvalid && !m_ctrl_tready;
    overrun_kept <= beats > 27;
    match_kept <= cycle > 2 && frames == 1 && beats == 0 && real_trace_sdr_done;
  end
end
"""

# The ports that each variant changes; `_` stands for the usual value.
FAULTS = {
    "never ready": ({"s_axis_tready": "0", "s_axis_tvalid": "0"}, "hung"),
    "no results": ({"m_axis_tvalid": "0"}, "hung"),
    "results without end": ({"m_axis_tvalid": "cycle > 60", "m_axis_tlast": "0", "m_axis_tuser": "0"}, "extra"),
    "silent trace": ({"trace_counters_valid": "0"}, "missing record"),
    "extra beat": ({"trace_overlap_valid": "_ | (cycle == 25)"}, ""),
    "frame never ends": ({"trace_winner_done": "0"}, "hung"),
    "score only on m_axis": ({"m_axis_tdata": "_ ^ (!m_axis_tlast)"}, "different value"),
    "score only on its trace": ({"trace_score_data": "0"}, "different value"),
    "long frames not flagged": ({"m_axis_tuser": "_ & 4'b1011"}, ""),
    "long training frames not flagged": ({"m_axis_tuser": "_[0] ? _ & 4'b1011 : _"}, "different value"),
    "back-pressure ignored": ({"m_axis_tready": "1'b1"}, ""),
    "beat changes in a stall": ({"m_axis_tdata": "stalled ? cycle : _"}, "not been taken"),
    "beat dropped after a long stall": ({"m_axis_tready": "_ || stalled >= 1000"}, "not been taken"),
    "wrong read-back": ({"m_ctrl_tdata": "_ | 1"}, "reply to a read of counters["),
    "writes ignored": ({"s_ctrl_tuser": "_ == 1 ? 2'd0 : _"}, ""),
    "writes lost among frames": ({"s_ctrl_tdata": "frames > 1 ? 8'd0 : _"}, ""),
    "clear lost among frames": ({"s_ctrl_tuser": "_ == 2 && !no_frames ? 2'd0 : _"}, ""),
    "reserved operation writes": ({"s_ctrl_tuser": "_ == 3 ? 2'd1 : _"}, "refusal"),
    "top address bit aliased": ({"s_ctrl_tdest": "_[7:6] == 3 ? _ & 8'h7f : _"}, "reply"),
    "first unknown label taken": ({"s_axis_tuser": "_ == 7 ? 3'd5 : _"}, ""),
    "valid follows ready": ({"m_axis_tvalid": "_ && (m_axis_tready || stalled)"}, "m_axis_tvalid or its beat follows"),
    "reply's data follows ready": ({"m_ctrl_tdata": "m_ctrl_tready ? _ : ~_"}, "m_ctrl_tvalid or its beat follows"),
    "reply follows the other ready": ({"m_ctrl_tvalid": "_ & m_axis_tready"}, "m_ctrl_tvalid or its beat follows"),
    "valid waits for ready": (
        {"m_axis_tvalid": "_ && (was_ready || stalled)", "m_axis_tready": "_ && (was_ready || stalled)"},
        "m_axis_tvalid waits for TREADY",
    ),
    "last taken without valid": ({"s_axis_tvalid": "_ | (s_axis_tlast & (cycle > 900))"}, ""),
    "later resets ignored": ({"rst": "_ && cycle < 5"}, ""),
    "reset needs two clocks": ({"rst": "_ && in_reset > 0"}, ""),
    "reply valid in a long reset": ({"m_ctrl_tvalid": "_ || (rst && in_reset == 20)"}, "high during reset"),
    "reply survives a reset": ({"m_ctrl_tvalid": "_ || (reply_kept && !rst)"}, ""),
    "overrun survives a reset": ({"s_axis_tlast": "_ || overrun_kept"}, ""),
    "one clock's pulse survives a reset": ({"trace_counters_done": "_ || match_kept"}, ""),
    "late extra result": ({"m_axis_tvalid": "_ || (no_frames && since_reset == 1200)"}, ""),
}
SOUND = {
    "slow results": {"m_axis_tvalid": "_ && slow_result", "m_axis_tready": "_ && slow_result"},
    "slow commands": {"s_ctrl_tvalid": "_ && slow_command", "s_ctrl_tready": "_ && slow_command"},
    "commands wait for all frames": {
        "s_ctrl_tvalid": "_ && no_frames",
        "s_ctrl_tready": "_ && no_frames",
        "s_axis_tvalid": "_ && !(s_ctrl_tvalid && no_frames)",
        "s_axis_tready": "_ && !(s_ctrl_tvalid && no_frames)",
    },
    "ready follows valid and ready": {
        "s_axis_tvalid": "_ && (m_axis_tready || !m_axis_tvalid)",
        "s_axis_tready": "_ && s_axis_tvalid && (m_axis_tready || !m_axis_tvalid)",
    },
    "idle data follows ready": {"m_axis_tdata": "m_axis_tvalid ? _ : m_axis_tready"},
    "junk on idle data": {"m_axis_tdata": "m_axis_tvalid ? _ : cycle", "m_ctrl_tuser": "m_ctrl_tvalid ? _ : cycle"},
}
VARIANTS = {"unchanged": {}} | {name: ports for name, (ports, _) in FAULTS.items()} | SOUND


@pytest.fixture(scope="module")
def wrapper(tmp_path_factory):
    usual = {port.name: port.name if port.is_input else f"real_{port.name}" for port in CORE.ports}
    ports = {}
    for number, changes in enumerate(VARIANTS.values()):
        for port, expression in changes.items():
            changed = re.sub(r"\b_\b", usual[port], expression)
            ports[port] = f"variant == {number} ? ({changed}) : {ports.get(port, usual[port])}"
    return tampered_verilog(TINY, tmp_path_factory.mktemp("rtl") / "own.v", ports, HELPERS)


@pytest.fixture(scope="module")
def builds(wrapper):
    return {name: build([wrapper], "htm_top", CORE.channels, wrapper.parent) for name, build in BUILDERS.items()}


def choose(wrapper, name):
    (wrapper.parent / "variant.hex").write_text(f"{list(VARIANTS).index(name):x}\n")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails(name, wrapper, builds):
    choose(wrapper, name)
    found = Check(CORE, builds["fast"], OPTIONS).run(WORKLOAD)
    assert not found.passed
    assert FAULTS[name][1] in found.comparison.first.reason


@pytest.mark.parametrize(
    "name",
    [
        "no results",
        "results without end",
        "beat changes in a stall",
        "valid follows ready",
        "reply's data follows ready",
        "valid waits for ready",
        "reply survives a reset",
        "reset needs two clocks",
    ],
)
def test_icarus_finds_the_same_mismatch_at_the_same_clock(name, wrapper, builds):
    choose(wrapper, name)
    fast, icarus = (Check(CORE, builds[each], OPTIONS).run(WORKLOAD).comparison.first for each in ("fast", "icarus"))
    assert icarus == fast


@pytest.mark.parametrize("name", ["unchanged", *SOUND])
def test_a_sound_design_passes_whatever_its_timing(name, wrapper, builds):
    choose(wrapper, name)
    found = Check(CORE, builds["fast"], OPTIONS.but(corner_rounds=3)).run(WORKLOAD)
    assert found.passed, found.comparison.first
    assert found.corners["racing_writes"] > 0


def test_an_error_in_the_middle_of_a_line_fails_at_its_frame(wrapper, builds):
    (wrapper.parent / "variant.hex").write_text("ff\n")
    icarus, fast = (Check(CORE, builds[each], OPTIONS).run(WORKLOAD) for each in ("icarus", "fast"))
    for found in (icarus, fast):
        assert found.failure.sent.startswith("a too-short frame")
        assert "boom" in found.failure.outcome
    assert icarus.comparison.first.cycle == fast.comparison.first.cycle


def test_the_time_out_is_generous_and_can_be_set(wrapper, builds):
    choose(wrapper, "no results")
    assert Check(CORE, builds["fast"], Options()).run(WORKLOAD).comparison.first.cycle > 100_000
    choose(wrapper, "slow results")
    assert "timed out" in str(Check(CORE, builds["fast"], Options(timeout=100)).run(WORKLOAD).failure)


def test_a_failure_is_explained_and_replayed_alone(wrapper, htmtwin, tmp_path):
    choose(wrapper, "long frames not flagged")
    failure = htmtwin("sim", "tiny", "--train", 4, "--test", 2, "--verilog", wrapper, "--out", "a run", "--json").json[
        "failure"
    ]
    assert failure["sent"].startswith("a too-long frame")
    assert {path.name for path in (tmp_path / "a run/failure").glob("[!.]*")} == {
        "case.json",
        "golden.jsonl",
        "hardware.jsonl",
        "inputs.npz",
    }

    again = htmtwin(*shlex.split(failure["replay"])[1:])
    assert again.status == 1
    assert f"{failure['sent']} {failure['outcome']}" in again.out
    assert f"gtkwave 'a run/replay/waves.fst' and go to {failure['time_ns']} ns" in again.out
    assert (failure["frame"], len(np.load(tmp_path / "a run/failure/inputs.npz")["images"])) == (0, 1)

    choose(wrapper, "unchanged")
    fixed = htmtwin(*shlex.split(failure["replay"])[1:])
    assert fixed.status == 0
    assert "Skipped: the workload, the read-back, the corner cases." in fixed.out
    assert "another design" in htmtwin("sim", "tiny-wide", "--replay", "a run/failure").err
    (tmp_path / "bad.json").write_text("[1]")
    assert htmtwin("sim", "tiny", "--train", 1, "--test", 1, "--corners", 0, "--out", "a run").status == 0
    assert [path.parent.name for path in tmp_path.glob("a run/**/*.json")] == ["a run"]
    assert "not a case" in htmtwin("sim", "tiny", "--replay", "bad.json").err


def test_traces_are_kept_around_a_mismatch_in_the_fast_simulator(wrapper, tmp_path):
    choose(wrapper, "score only on m_axis")
    found = simulate(TINY, WORKLOAD, tmp_path, simulator="fast", verilog=wrapper)
    assert re.fullmatch(r"a frame to match gave \d+ for score at class 0, expected \d+", str(found.failure))
    for name in ("golden.jsonl", "hardware.jsonl"):
        frames = {json.loads(line)["frame"] for line in (tmp_path / name).read_text().splitlines()[1:]}
        assert frames == {6, 7, 8}  # the step begins at the mismatch


def test_verilog_of_another_model_fails_on_a_single_value(tmp_path):
    state = run_golden(TINY, WORKLOAD).state
    other = {"counters": state["counters"].copy()}
    place = tuple(np.argwhere(other["counters"] > 0)[-1])
    other["counters"][place] -= 1
    verilog = export_verilog(TINY, tmp_path / "other", other).verilog
    found = simulate(TINY, random_workload(TINY, 0, 2), tmp_path, verilog=verilog, state=state)
    assert found.failed_in == "the read-back"
    assert found.failure.sent.startswith(f"a read of counters[{place[0]}, {place[1]}]")


@pytest.mark.parametrize("simulator", BUILDERS)
def test_a_z_where_0_is_due_fails(simulator, tmp_path):
    verilog = tampered_verilog(TINY, tmp_path / "own.v", {"m_ctrl_tuser": "real_m_ctrl_tuser ? 1'b1 : 1'bz"})
    found = simulate(
        TINY, WORKLOAD, tmp_path, simulator=simulator, verilog=verilog, options=OPTIONS.but(corner_rounds=1)
    )
    assert not found.passed
    assert "X or Z" in str(found.failure)


def two_streams_only(folder, extra_ports="", extra=""):
    """The export behind a top module that has only the pixel and result streams."""
    ports = [port for port in CORE.ports if port.name in ("clk", "rst") or "_axis_" in port.name]
    declared = ", ".join(f"{'input' if port.is_input else 'output'} [{port.width - 1}:0] {port.name}" for port in ports)
    links = ", ".join(f".{port.name}({port.name})" for port in ports)
    inner = f"inner_htm_top inner({links}, .s_ctrl_tvalid(1'b0), .s_ctrl_tdest(8'd0), .m_ctrl_tready(1'b1));"
    top = folder / "top.v"
    top.write_text(f"module htm_top({declared}{extra_ports});\n{inner}\n{extra}\nendmodule\n")
    return top, export_verilog(TINY, folder, name="inner").verilog


def test_a_design_with_two_streams_is_checked_with_stages(htmtwin, tmp_path):
    common = ("sim", "tiny", "--train", 6, "--test", 4, "--corners", 1, "--verilog", *two_streams_only(tmp_path))
    assert "`--stages score winner`" in htmtwin(*common).err
    assert "did you mean 'score'" in htmtwin(*common, "--stages", "scores").err
    found = htmtwin(*common, "--stages", "score", "winner", "--json").json
    skipped = "stage overlap, stage sdr, stage counters, the control port, the long runs, the cases derived from"
    assert f"Skipped: {skipped} the design." in found["verdict"]
    assert [Path(name).name for name in found["checked"]] == ["top.v", "htm_top.v"]
    assert all(found["corners"][name] for name in ("output_stalls", "long_frames", "resets", "full_queues"))
    wrong = htmtwin(*common, "--stages", "winner", "--set", "memory.sigma=2", "--json").json
    assert (wrong["passed"], wrong["first"]["stage"]) == (False, "winner")


def test_with_stages_a_control_port_is_checked_unless_it_is_tied_off(wrapper, tmp_path):
    settings = {"stages": ["score", "winner"], "options": OPTIONS.but(corner_rounds=0)}
    choose(wrapper, "wrong read-back")
    assert simulate(TINY, WORKLOAD, tmp_path, verilog=wrapper, **settings).failed_in == "the read-back"
    ports = [port for port in CORE.ports if "_ctrl_" in port.name]
    declared = "".join(f", {'input' if port.is_input else 'output'} [{port.width - 1}:0] {port.name}" for port in ports)
    files = two_streams_only(tmp_path, declared, "assign {s_ctrl_tready, m_ctrl_tvalid} = 0;")
    found = simulate(TINY, WORKLOAD, tmp_path, verilog=Sources.of(*files), **settings)
    assert found.passed
    assert "the control port" in found.skipped


@pytest.mark.parametrize("simulator", ["icarus", "fast"])
def test_a_replays_dump_shows_the_fault_at_the_stated_time(simulator, wrapper, htmtwin, tmp_path):
    choose(wrapper, "long training frames not flagged")
    options = ("--train", 4, "--test", 2, "--corners", 1, "--simulator", simulator, "--json")
    failure = htmtwin("sim", "tiny", "--verilog", wrapper, *options).json["failure"]
    again = htmtwin(*shlex.split(failure["replay"])[1:], "--json").json
    dump = pywellen.Waveform(str(tmp_path / again["waves"]))
    top = next(scope for scope in dump.all_scopes() if "real_m_axis_tuser" in [each.name for each in scope.vars()])
    changes = {each.name: list(each.signal) for each in top.vars() if each.name == "clk" or "m_axis_t" in each.name}
    time = failure["time_ns"] * 1000  # both dumps count picoseconds

    def before(time, name):
        return [value for at, value in changes[name] if at < time][-1]

    def is_wrong(time):
        taken = before(time, "m_axis_tvalid") == before(time, "m_axis_tready") == 1
        return taken and before(time, "m_axis_tuser") != before(time, "real_m_axis_tuser")

    assert next(edge for edge, level in changes["clk"] if edge and level == 1 and is_wrong(edge)) == time
    assert before(time, "m_axis_tuser") == again["first"]["actual"]
