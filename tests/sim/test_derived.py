"""Coverage derived from a design's netlist, and the faults that only its cases or the long runs show."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from block_designs import random_workload

from htmtwin import tools
from htmtwin.design import load_design
from htmtwin.design.loading import with_keys
from htmtwin.errors import MissingTool
from htmtwin.hdl.export import TOP, verilog_text
from htmtwin.hdl.probes import find_probes
from htmtwin.hdl.probes.netlist import Netlist
from htmtwin.hdl.probes.verilog import probed_verilog
from htmtwin.hdl.top import build_top
from htmtwin.sim.bench.protocol import Burst, Channel, column
from htmtwin.sim.bench.verilator import build_fast
from htmtwin.sim.check import Check, Options
from htmtwin.sim.cores.frames import FrameCore, frame_core
from htmtwin.sim.derived import derive_cases
from htmtwin.sim.derived.addresses import edge_addresses, near_misses
from htmtwin.sim.derived.goals import Goals
from htmtwin.sim.derived.reference import running_reference
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.result import CORNERS

TINY = load_design("tiny")


class Calculator(wiring.Component):
    """Every kind of cell, on two 3-bit numbers."""

    def __init__(self):
        ports = {"s_tvalid": In(1), "s_tready": Out(1), "s_tdata": In(6)}
        super().__init__(ports | {"m_tvalid": Out(1), "m_tready": In(1), "m_tdata": Out(256)})

    def elaborate(self, platform):
        m = Module()
        u, v = Signal(3, name="u"), Signal(3, name="v")
        a, b = u.as_signed(), v.as_signed()
        total, count = Signal(signed(8), name="total", reset_less=True), Signal(3, name="count")
        m.submodules.ram = ram = Memory(shape=6, depth=8, init=[1, 2, 3])
        write = ram.write_port(granularity=3)
        read, peek = ram.read_port(transparent_for=[write]), ram.read_port(domain="comb")
        m.d.comb += [Cat(u, v).eq(self.s_tdata), self.s_tready.eq(1), write.en.eq(Mux(self.s_tvalid, u, 0))]
        m.d.comb += [write.addr.eq(v), write.data.eq(self.s_tdata), read.addr.eq(v), peek.addr.eq(u)]
        m.d.sync += [total.eq(a + b + u), self.m_tvalid.eq(self.s_tvalid)]
        with m.If(self.s_tvalid & u.matches("1-0", 3)):
            m.d.sync += count.eq(count + 1)
        results = [a // b, a % b, u // v, u % v, a >> v, u >> v, u << v, a * b, a - u, -a, ~u, a < b, u >= v, u == v]
        results += [u.bit_select(v, 2), self.s_tdata.word_select(v, 2), u.xor(), u.all(), peek.data, read.data]
        m.d.sync += self.m_tdata.eq(Cat(*results, total, count))
        return m


def test_the_goals_are_those_that_the_netlist_allows():
    missed = Goals(find_probes(Netlist(Calculator()))).unreached()
    # Two numbers of -4 to 3 and one of 0 to 7 need five bits, whatever the register has.
    assert {"total used 1 of 5 bits", "total was never negative", "total was never positive"} <= set(missed)
    assert [line for line in missed if line.startswith("count")] == [
        "count used 0 of 3 bits",
        "count never carried into bit 1",
        "count never carried into bit 2",
        "count was never reset while set",
        "count's next value was never reset while set",
    ]
    assert {f"s_tdata >= v never saw {side}" for side in ("below", "equal", "above")} <= set(missed)
    assert not any(line.startswith("total") and "reset" in line for line in missed)


def test_the_probed_module_computes_what_amaranth_does():
    calculator, inputs, expected = Calculator(), np.random.default_rng(0).permutation(64), []

    async def bench(context):
        await context.tick()  # as long as the bench's reset
        context.set(calculator.s_tvalid, 1)
        for value in inputs.tolist():
            context.set(calculator.s_tdata, value)
            await context.tick()
            expected.append(context.get(calculator.m_tdata))

    simulator = Simulator(calculator)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    netlist, channels = (
        Netlist(Calculator()),
        [Channel("s", "source", {"tdata": 6}), Channel("m", "sink", {"tdata": 256})],
    )
    probes = find_probes(netlist)
    with running_reference(probed_verilog(netlist, probes), len(probes), channels) as reference:
        reference.start([Burst(reset_cycles=1)])
        burst = Burst({"s": {"tdata": column(inputs, 6)}}, {"m": len(inputs)})
        (log,), seen = reference.measure([burst], 0, np.arange(len(probes)))
    assert log.events["m"].numbers("tdata").tolist() == expected
    total = seen[[probe.name for probe in probes].index("total")]
    sums = [(u ^ 4) - 4 + (v ^ 4) - 4 + u for u, v in itertools.product(range(8), repeat=2)]
    assert (total["lowest"], total["highest"]) == (min(sums), max(sums))


def test_addresses_are_tried_at_each_end_of_each_axis_and_one_past():
    control = frame_core(load_design("digits")).control
    codebook = next(array.addresses for array in control.arrays if array.name == "codebook")
    corners, outside = edge_addresses(control)
    assert {codebook[0, 0], codebook[0, -1], codebook[-1, 0], codebook[-1, -1]} <= set(corners)
    assert {codebook[0, -1] + 1, codebook[-1, -1] + 1} <= set(outside)
    assert not np.isin(outside, control.addresses).any()
    # The counters lie in banks, so their ranges also end in the middle of the array. A row takes 32 addresses.
    rows = np.unique(control.addresses[control.addresses >= control.arrays[1].addresses.min()] >> 5)
    bank_ends = np.setdiff1d(rows + 1, rows) << 5
    assert len(bank_ends) > 2 and {*bank_ends[bank_ends < 1 << control.address_bits]} <= {*near_misses(control)}


# A pattern in the Verilog of `digits-tiny`, and what replaces its group.
MISTAKES = {
    "margin": (r"= (\$signed\(verdict__payload\[11:2\]\) < \$signed\(7'h3c\));", "{} || verdict__payload[11:2] == 60"),
    "tie": (r"= (\$signed\(queue\[8:0\]\) > \$signed\(best\));", "{} || queue[8:0] == best"),
    "unsigned": (r"= (\$signed\(own\) - \$signed\(best\));", "$signed({{1'b0, own}}) - $signed({{1'b0, best}})"),
    "narrow": (r"= (\$signed\(scores__payload\[17:9\]\)) \+", "$signed(scores__payload[15:9])"),
    "reset": (r"module htm_top_core_matcher\(.*?if \((rst)\) begin\s+done_at_accumulate_d0_next =", "1'b0"),
}


def with_mistakes(verilog, mistakes):
    """The plusarg +NAME turns each on."""
    for name, (pattern, wrong) in mistakes.items():
        found = re.search(pattern, verilog, flags=re.S)
        edited = f'($test$plusargs("{name}") ? {wrong.format(found[1])} : {found[1]})'
        verilog = verilog[: found.start(1)] + edited + verilog[found.end(1) :]
    return verilog


def failures(core, verilog, names, folder, run):
    (folder / "htm_top.v").write_text(verilog)
    model = build_fast([folder / "htm_top.v"], TOP, core.channels, folder, optimise=1)
    return {name: run(Check(core, replace(model, command=[*model.command, f"+{name}"]))).failure for name in names}


def test_the_derived_cases_alone_show_mistakes_that_no_scenario_was_written_for(tmp_path):
    design = load_design("digits-tiny")
    core = frame_core(design)
    steps = derive_cases(core, Oracle(core)).steps
    verilog = with_mistakes(verilog_text(design), MISTAKES)
    found = failures(core, verilog, [*MISTAKES, "none"], tmp_path, lambda check: check.run_steps(steps, CORNERS))
    assert [name for name, failure in found.items() if not failure] == ["none"]


WEARY = """
  reg [12:0] paused = 0, results = 0;
  reg inside_frame = 0;
  always @(posedge clk) begin
    if (s_axis_tvalid && s_axis_tready) inside_frame <= !s_axis_tlast;
    paused <= rst || s_axis_tvalid || !inside_frame ? 0 : paused + 1;
    results <= rst ? 0 : results + (m_axis_tvalid && m_axis_tready && m_axis_tlast);
    if ($test$plusargs("pause") && paused[12] || $test$plusargs("count") && results[12]) $error("gave up");
  end
endmodule
"""


def test_a_default_run_pauses_for_thousands_of_clocks_and_sends_thousands_of_frames(tmp_path):
    verilog = re.sub(r"(?s)(module htm_top\(.*?)endmodule\n", lambda top: top[1] + WEARY, verilog_text(TINY))
    workload = random_workload(TINY, 2, 2)
    found = failures(frame_core(TINY), verilog, ["pause", "count"], tmp_path, lambda check: check.run(workload))
    assert {name: failure.during for name, failure in found.items()} == {"pause": "long pauses", "count": "a long run"}


@pytest.mark.parametrize("lacking", ["verilator", "time"])
def test_the_verdict_says_when_the_derived_cases_were_left_out(lacking, tmp_path, monkeypatch):
    (tmp_path / "htm_top.v").write_text(verilog_text(TINY))
    core = frame_core(TINY)
    model = build_fast([tmp_path / "htm_top.v"], TOP, core.channels, tmp_path)

    def missing(tool):
        raise MissingTool("no Verilator")

    monkeypatch.setattr(tools, "require", missing)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = Options(corner_rounds=None if lacking == "verilator" else 1, slow=True)
    result = Check(core, model, options).run(random_workload(TINY, 2, 2))
    assert result.passed and not result.unreached and "top_bits" not in result.corners
    assert "the cases derived from the design" + " (no Verilator)" * (lacking == "verilator") in result.skipped


def test_an_address_that_the_designs_own_core_wrongly_takes_is_a_failure():
    """The map here ends one class before the hardware's does, and only what is declared padding is let off."""
    interface = frame_core(TINY).interface
    (counters,) = interface.state
    short = replace(interface, state=(replace(counters, addresses=counters.addresses[:-1]),), unmapped=())
    cases = derive_cases(core := FrameCore(short), Oracle(core))
    assert cases.cut_short and counters.addresses[-1, 0] in cases.steps[-1].commands.addresses


def test_the_verdict_says_when_a_faulty_reference_ended_the_search(tmp_path, monkeypatch):
    (tmp_path / "htm_top.v").write_text(verilog_text(TINY))
    core, faulty = frame_core(TINY), with_keys(TINY, {"memory.delta": TINY.memory.delta + 1})
    monkeypatch.setattr("htmtwin.sim.cores.frames.build_top", lambda design, state: build_top(faulty, state))
    model = build_fast([tmp_path / "htm_top.v"], TOP, core.channels, tmp_path)
    result = Check(core, model).run(random_workload(TINY, 2, 2))
    assert result.passed and "Skipped: most of the cases derived from the design" in result.verdict
