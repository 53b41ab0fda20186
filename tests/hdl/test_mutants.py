"""Faults, their screening and their proofs, on circuits that are small enough to try them all."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from htmtwin.errors import InputError
from htmtwin.hdl.interface import Stream
from htmtwin.hdl.mutants import proofs
from htmtwin.hdl.mutants.cells import Circuit
from htmtwin.hdl.mutants.faults import NOT_RESET, PINS, Faults
from htmtwin.hdl.mutants.logic import HIGH, Logic
from htmtwin.hdl.mutants.netlist import Netlist
from htmtwin.hdl.mutants.planting import plant
from htmtwin.hdl.mutants.ports import Ports
from htmtwin.hdl.mutants.settling import Settling
from htmtwin.sim.mutation.screen import screen

# `late` shows on a port only in the 40th clock after a reset, beyond the reach of induction.
QUEUE = """
module queue(input clk, rst, s_tvalid, output s_tready, input [1:0] s_tdata,
             output reg m_tvalid = 0, input m_tready, output reg [1:0] m_tdata = 0);
  reg [1:0] words[0:1], head = 0, tail = 0;
  reg [5:0] age = 0;
  reg late = 1;
  wire advance = !m_tvalid || m_tready;
  assign s_tready = (head ^ tail) != 2 && !(age == 40 && !late);
  always @(posedge clk) begin
    age <= age + 1;
    if (age == 41) late <= !late;
    if (s_tvalid && s_tready) begin words[tail[0]] <= s_tdata; tail <= tail + 1; end
    if (advance) begin m_tvalid <= head != tail; m_tdata <= words[head[0]]; head <= head + (head != tail); end
    if (rst) {head, tail, m_tdata, m_tvalid, age, late} <= 1;
  end
endmodule
"""
# Reset starts a clear of the first CLEARED words. `writing` can spoil any word in the clock after a reset.
TABLE = """
module queue(input clk, rst, s_tvalid, output s_tready, input [1:0] s_tdata,
             output reg m_tvalid = 0, input m_tready, output reg [1:0] m_tdata = 0);
  reg [1:0] words[0:7], value = 0;
  reg [2:0] place = 0, written = 0, swept = 0;
  reg writing = 0, clearing = 1, ready = 0;
  assign s_tready = ready && !m_tvalid;
  always @(posedge clk) begin
    writing <= clearing || (s_tvalid && s_tready);
    {written, value} <= clearing ? {swept, 2'd0} : {place, s_tdata};
    if (writing) words[written] <= value;
    if (clearing) swept <= swept + 1;
    if (swept == CLEARED - 1) clearing <= 0;
    ready <= !clearing;
    if (m_tready) m_tvalid <= 0;
    if (s_tvalid && s_tready) {m_tvalid, m_tdata, place} <= {1'b1, words[place], place + 3'd1};
    if (rst) {m_tvalid, place, swept, writing, ready, clearing} <= 1;
  end
endmodule
"""
# `total` is wider than its sum can fill, and the sides of `earlier` end in different bits.
SUMS = """
module queue(input clk, rst, input [2:0] a, b, output reg [7:0] total = 0, output reg [3:0] lead = 0,
             output close, earlier);
  assign close = $signed(lead) < $signed(4'd2);
  assign earlier = {a, 1'b0} < {b, 1'b1};
  always @(posedge clk) begin
    total <= a + b;
    lead <= $signed(a) - $signed(b);
    if (rst) lead <= 0;
  end
endmodule
"""
PORTS = Ports([Stream(name, name == "s", {"tdata": (2, "")}) for name in "sm"], [])


def planted(text, folder, choose=lambda faults: faults, **settings):
    """A circuit's faults, the mutants of those chosen, and its gates with them planted."""
    (folder / "queue.v").write_text(text)
    faults = Faults(circuit := Circuit(folder / "queue.v", "queue"))
    chosen = choose(faults.sample(len(faults), 0))
    (folder / "planted.v").write_text(plant(circuit, chosen, for_proof=True, **settings))
    return faults, [fault.mutant for fault in chosen], Netlist(folder / "planted.v", "queue")


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    def some(faults):
        return [fault for at, fault in enumerate(faults) if fault.mutant.kind != PINS or at % 5 == 0]

    return planted(QUEUE, tmp_path_factory.mktemp("netlist"), some)


@pytest.fixture(scope="module")
def netlist(queue):
    return queue[2]


@pytest.fixture(scope="module")
def effects(queue, netlist):
    random = np.random.default_rng(0)
    inputs = (random.random((20_000, 5)) < [0.01, 0.5, 0.5, 0.5, 0.5]).astype(np.uint8)
    inputs[0, 0] = 1
    # A beat that is offered only while the queue is being emptied never has to wait, so the handshake is kept.
    inputs[:, 1] &= np.convolve(inputs[:, 4], [0, 1, 1])[: len(inputs)] == 2
    inputs[:, 1] &= np.arange(len(inputs)) % 3 == 0
    assert list(netlist.inputs) == ["rst", "s_tvalid", "s_tdata", "m_tready"]
    return screen(netlist, PORTS, queue[1], inputs)


def test_the_sample_is_seeded_and_gives_each_kind_its_share_while_it_lasts(queue):
    faults = queue[0]
    first, again, other = ([fault.mutant for fault in faults.sample(40, seed)] for seed in (1, 1, 2))
    assert first == again != other
    assert Counter(mutant.kind for mutant in first[:12]) == {PINS: 6, "narrow": 3, NOT_RESET: 3}
    assert sum(mutant.kind == NOT_RESET for mutant in first) == 6
    every = [replace(fault.mutant, number=0) for fault in faults.sample(len(faults), 0)]
    assert len(set(every)) == len(faults)
    with pytest.raises(InputError, match="possible faults"):
        faults.sample(len(faults) + 1, 0)


def test_each_mistake_does_what_its_name_says_and_none_is_plainly_harmless(tmp_path):
    _, mutants, gates = planted(SUMS, tmp_path, lambda faults: [f for f in faults if f.mutant.kind != PINS])
    named = {str(mutant): mutant for mutant in mutants}

    def after_a_clock(fault, a, b, rst=0):
        """(total, lead, close)"""
        inputs = {"rst": [rst], "a": [a >> at & 1 for at in range(3)], "b": [b >> at & 1 for at in range(3)]}
        state, on = [0] * len(gates.flops), {named[fault]: HIGH} if fault else {}
        for _ in range(2):
            outputs, state, _ = gates.clock(Logic(), inputs, state, None, on)
        return tuple(sum(bit << at for at, bit in enumerate(outputs[name])) for name in ("total", "lead", "close"))

    for fault, inputs, right, wrong in [
        ("register total keeps 3 of 4 bits", (7, 7), (14, 0, 1), (6, 0, 1)),
        ("the sum at total keeps 2 of 4 bits", (7, 7), (14, 0, 1), (2, 0, 1)),
        ("register lead keeps 3 of 4 bits", (3, 7), (10, 4, 0), (10, -4 % 16, 1)),
        ("register lead keeps 3 of 4 bits", (0, 1), (1, -1 % 16, 1), (1, -1 % 16, 1)),
        ("lead < 2 is <=, at close", (2, 0), (2, 2, 0), (2, 2, 1)),
        ("lead < 2 is unsigned, at close", (0, 1), (1, -1 % 16, 1), (1, -1 % 16, 0)),
        ("a - b is unsigned, at lead", (7, 0), (7, -1 % 16, 1), (7, 7, 0)),
        ("register lead is not reset", (3, 0, 1), (3, 0, 1), (3, 3, 0)),
    ]:
        assert (after_a_clock(None, *inputs), after_a_clock(fault, *inputs)) == (right, wrong), fault
    assert [mutant.feeds for mutant in mutants if mutant.kind == "off_by_one"] == ["close"]
    assert {mutant.bit for mutant in mutants if mutant.kind == "narrow" and mutant.feeds == "total"} == {1, 2, 3}


def test_only_the_reset_of_data_is_harmless(netlist, effects):
    unreset = {fault.feeds: fault for fault in effects if fault.mode == NOT_RESET}
    verdicts = {name: proofs.Prover(netlist, PORTS).prove(fault, set(), 60) for name, fault in unreset.items()}
    assert [name for name, (verdict, _) in verdicts.items() if verdict != "observable"] == ["m_tdata"]
    assert verdicts["m_tdata"] == ("equivalent", None) and verdicts["late"][1] > 80
    assert [name for name, fault in unreset.items() if effects[fault].shows_at is None] == ["m_tdata"]
    assert sorted(name[-10:] for name in effects[unreset["m_tdata"]].changed) == ["m_tdata[0]", "m_tdata[1]"]


def test_no_fault_that_shows_is_proved_equivalent(netlist, effects):
    """Neither with no guess of what it disturbs, nor with everything doubled."""
    everything = {part.name for part in (*netlist.flops, *netlist.rams)}
    showing = sorted((f for f in effects if effects[f].shows_at is not None), key=lambda f: -effects[f].shows_at)
    on_outputs = [fault for fault in showing if fault.feeds == "m_tdata"][-2:]
    on_rams = [fault for fault in showing if fault.cell_type in ("read", "write")]
    assert len(on_outputs) == 2 and on_rams
    for fault in showing[:1] + on_outputs + on_rams[-3:]:
        for guess in (set(), everything):
            assert proofs.Prover(netlist, PORTS).prove(fault, guess, 60).verdict == "observable", fault


@pytest.mark.parametrize("attempt", [each for each in proofs.ATTEMPTS[:4] if each.detail.copies != "values"])
def test_taints_hide_no_fault_that_shows(attempt, netlist, effects, monkeypatch):
    monkeypatch.setattr(proofs, "ATTEMPTS", [attempt])
    prover, showing = proofs.Prover(netlist, PORTS), [fault for fault in effects if effects[fault].shows_at is not None]
    assert {prover.prove(fault, set(), 60).verdict for fault in showing[::8]} == {"undecided"}
    (harmless,) = (fault for fault in effects if fault.mode == NOT_RESET and fault.feeds == "m_tdata")
    assert attempt.doubles_everything or prover.prove(harmless, set(), 60).verdict == "equivalent"


@pytest.mark.parametrize(("cleared", "verdict"), [(8, "equivalent"), (7, "observable")])
def test_a_stray_write_is_harmless_only_if_the_clear_reaches_every_word(cleared, verdict, tmp_path):
    def some(faults):
        return [fault for fault in faults if fault.mutant.kind == NOT_RESET or fault.mutant.port == "WR_DATA"]

    _, every, table = planted(TABLE.replace("CLEARED", str(cleared)), tmp_path, some, dirty_rams=True)
    settling = Settling(table)
    unreset = {fault.feeds: fault for fault in every if fault.mode == NOT_RESET}
    assert settling.landmark(unreset["writing"]).words == [set(range(cleared))]
    assert proofs.Prover(table, PORTS).prove(unreset["writing"], set(), 60).verdict == verdict
    assert settling.landmark(unreset["swept"]) is None
    assert not any(settling.landmark(fault) for fault in every if fault.port == "WR_DATA")
