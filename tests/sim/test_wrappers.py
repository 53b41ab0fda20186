"""The register block, the packer and the UART top level go through the check: mistakes fail, and rewrites pass."""

import shlex

import pytest
from block_designs import random_workload
from variants import choose, with_variants

from htmtwin.design import load_design, with_keys
from htmtwin.hdl.axi.export import axi_verilog_text
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.build import prepare
from htmtwin.sim.check import Check, Options
from htmtwin.sim.cores.frames import frame_core
from htmtwin.sim.wrappers.axi_lite import AxiLite
from htmtwin.sim.wrappers.uart import Uart

TINY = load_design("tiny")
CORE, WORKLOAD = frame_core(TINY, None, TINY.result_stages), random_workload(TINY, 6, 4)
FEW = ("--train", 3, "--test", 2)

# What each mistake changes, and a part of what the check must say.
BUS_MISTAKES = {
    "strobes ignored": ({"htm_axi.reg_data": "write_data && !rst ? s_axil_wdata : _"}, "DATA read"),
    "data taken with the address": (
        {"htm_axi.taking": "!rst && s_axil_awvalid && !taking && !s_axil_bvalid"},
        "",
    ),
    "address taken without valid": (
        {"htm_axi.taking": "!rst && s_axil_wvalid && !taking && !s_axil_bvalid"},
        "a write to",
    ),
    "write response dropped": ({"htm_axi.s_axil_bvalid": "taking && !rst"}, "s_axil_b changed or withdrew"),
    "write taken before the last response": (
        {"htm_axi.taking": "!rst && s_axil_awvalid && s_axil_wvalid && !taking"},
        "",
    ),
    "interrupt cannot be masked": ({"htm_axi.irq": "!rst && reg_events != 0"}, "irq was 1"),
    "interrupt sticks": ({"htm_axi.irq": "_ || (irq && !rst)"}, "irq was 1"),
    "interrupt is a pulse": ({"htm_axi.irq": "_ && results_closed"}, "irq was 0"),
    "event lost during a write": ({"htm_axi.reg_events": "write_events && !rst ? reg_events & _ : _"}, "EVENTS"),
    "mask not reset": ({"htm_axi.reg_irq_enable": "rst ? reg_irq_enable : _"}, "IRQ_ENABLE"),
    "busy not reset": ({"htm_axi.busy": "rst ? busy : _"}, ""),
    "narrow count": ({"htm_axi.reg_matched": "_ & 7"}, "MATCHED read"),
    "written while busy": ({"htm_axi.write_address": "taking && write_index == 12"}, ""),
    "no error for a constant": ({"htm_axi.s_axil_bresp": "2'd0"}, "got OKAY, expected SLVERR"),
    "null bytes taken": ({r"htm_axi.pixels_outer__payload\[35:32\]": "s_axis_tlast ? _ : 4'hf"}, ""),
    "packer's rest not reset": ({"htm_axi_pixels_packer.rest_count": "rst ? rest_count : _"}, ""),
    "value not extended": ({"htm_axi.m_axis_tdata": "_ | {m_axis_tlast, 31'd0}"}, "extended to 32 bits"),
    "enable ignored": ({"htm_axi_pixels.allowed": "!manual && (begun || !control[2])"}, ""),
    "enable stops a frame": ({"htm_axi_pixels.allowed": "_ && control[0]"}, ""),
    "discard in mid-result": ({"htm_axi_results.dropping": "_ || discard"}, ""),
}
UART_MISTAKES = {
    "CRC not checked": ({"htm_uart_inbox_crc.match_detected": "1'b1"}, "a damaged packet was answered"),
    "wrong CRC": ({"htm_uart_outbox_crc.crc": "~_"}, "wrong CRC"),
    "escape byte not escaped": ({"htm_uart_outbox.special": "_ && \\byte  != 8'hdb"}, "wrong CRC or framing"),
    "greeting not reset": ({"htm_uart_bridge.greeted": "rst ? greeted : _"}, "before the first hello"),
    "transmitter not reset": ({"htm_uart_transmitter.left": "rst ? left : _"}, "after a reset"),
    "packet runs twice": ({"htm_uart_bridge.last_number": "greeting || rst ? _ : last_number"}, "status"),
}


def built(wrapper, mistakes, folder):
    *core, block = wrapper.sources(None, folder).files
    (folder / "own.v").write_text(with_variants(block.read_text(), [changes for changes, _ in mistakes.values()]))
    target = prepare(CORE, wrapper, Sources.of(*core, folder / "own.v"), ["fast"], folder, own=False)
    simulator = target.build(CORE.channels, optimise=0 if mistakes is BUS_MISTAKES else 1)

    def run(name, rounds):
        choose(folder, [None, *mistakes].index(name))
        return Check(CORE, simulator, Options(corner_rounds=rounds, timeout=2000, jobs=1)).run(WORKLOAD)

    return run


@pytest.fixture(scope="module")
def register_block(tmp_path_factory):
    return built(AxiLite(CORE, 32), BUS_MISTAKES, tmp_path_factory.mktemp("bus"))


@pytest.fixture(scope="module")
def uart(tmp_path_factory):
    return built(Uart(CORE), UART_MISTAKES, tmp_path_factory.mktemp("uart"))


def test_our_wrappers_pass(register_block, uart):
    for found in (register_block(None, 2), uart(None, 1)):
        assert found.passed, found.failure
        assert found.state_read == 75


@pytest.mark.parametrize("name", BUS_MISTAKES)
def test_a_mistake_in_the_register_block_fails(name, register_block):
    assert BUS_MISTAKES[name][1] in register_block(name, None).comparison.first.reason


@pytest.mark.parametrize("name", UART_MISTAKES)
def test_a_mistake_in_the_uart_top_fails(name, uart):
    assert UART_MISTAKES[name][1] in uart(name, None).comparison.first.reason


def behind_slices(wrapper):
    """The register block with a register slice on each channel, X on idle data, no PROT and a later interrupt."""
    ports = [port for port in wrapper.ports if not port.name.endswith("prot")]
    lines = [f"wire [{port.width - 1}:0] in_{port.name};" for port in ports]
    for channel in ("s_axil_aw", "s_axil_w", "s_axil_b", "s_axil_ar", "s_axil_r", "s_axis_t", "m_axis_t"):
        valid, ready, *data = (
            port
            for ending in ("valid", "ready", "addr", "data", "strb", "resp", "keep", "last", "user")
            for port in ports
            if port.name == channel + ending
        )
        up, down = ("", "in_") if valid.is_input else ("in_", "")
        beat_in, beat_out = ("{" + ", ".join(side + port.name for port in data) + "}" for side in (up, down))
        lines += [
            f"reg {channel}_full; reg [99:0] {channel}_beat;",
            f"assign {up}{ready.name} = !{channel}_full, {down}{valid.name} = {channel}_full;",
            f"assign {beat_out} = {channel}_full ? {channel}_beat : 100'bx;",
            f"always @(posedge clk) if (!{channel}_full) {channel}_beat <= {beat_in};",
            f"always @(posedge clk) if (rst) {channel}_full <= 0;",
            f"  else {channel}_full <= {channel}_full ? !{down}{ready.name} : {up}{valid.name};",
        ]
    declared = ", ".join(f"{'input' if port.is_input else 'output'} [{port.width - 1}:0] {port.name}" for port in ports)
    links = ", ".join(f".{port.name}(in_{port.name})" for port in ports)
    lines += ["reg late; always @(posedge clk) late <= in_irq; assign {in_clk, in_rst, irq} = {clk, rst, late};"]
    return "\n".join([f"module soc({declared});", *lines, f"htm_axi block({links});", "endmodule\n"])


@pytest.mark.parametrize(("stream_bits", "pixel_bits"), [(None, 4), (64, 12)])
def test_a_rewrite_with_other_timing_passes_in_icarus(stream_bits, pixel_bits, htmtwin, tmp_path):
    keys = {"image.bits": pixel_bits, "image.height": 4, "image.width": 6}
    wrapper = AxiLite(frame_core(with_keys(TINY, keys), None, TINY.result_stages), stream_bits)
    (tmp_path / "soc.v").write_text(
        behind_slices(wrapper) + axi_verilog_text(wrapper.interface, stream_bits=stream_bits)
    )
    settings = [f"--set={key}={value}" for key, value in keys.items()]
    option = f"--stream-bits={stream_bits}" if stream_bits else "--axi-lite"
    run = ("sim", "tiny", *settings, *FEW, "--verilog", "soc.v", "--top", "soc", "--simulator", "icarus")
    assert htmtwin(*run, option, "--corners", int(stream_bits is None)).out.startswith(
        "PASS: soc.v, build/sim/tiny/htm_top.v agree"
    )


def test_the_command_checks_a_users_register_block_and_replays_its_failure(htmtwin, tmp_path):
    assert htmtwin("verilog", "tiny", "--stream-bits", 32, "--out", "rtl").status == 0
    block = (tmp_path / "rtl/htm_axi.v").read_text()
    (tmp_path / "rtl/htm_axi.v").write_text(block.replace("<= reg_winner_next;", "<= 7;"))
    run = ("sim", "tiny", *FEW, "--verilog", "rtl/htm_top.v", "rtl/htm_axi.v", "--simulator", "icarus")
    assert "check it with --axi-lite or --stream-bits" in htmtwin(*run).err
    assert "a DMA's streams need --stream-bits" in htmtwin(*run, "--axi-lite").err
    assert "no trace ports" in htmtwin(*run, "--axi-lite", "--stages", "sdr").err
    failure = htmtwin(*run, "--stream-bits", 32, "--json").json["failure"]
    assert "WINNER read 7" in failure["outcome"]
    assert "WINNER read 7" in htmtwin(*shlex.split(failure["replay"])[1:]).out


def test_a_users_uart_is_checked_at_the_rate_that_its_header_gives(htmtwin, tmp_path):
    keys = ("--set=image.height=4", "--set=image.width=3", "--set=classes=1")
    run = ("sim", "tiny", *keys, "--uart", "--train", 1, "--test", 1, "--corners", 0, "--simulator", "icarus")
    assert htmtwin(*run, "--clocks-a-bit", "9/2", "--out", "ours").status == 0
    assert htmtwin(*run, "--verilog", "ours/htm_uart.v").status == 0
    assert "no whole answer" in htmtwin(*run, "--verilog", "ours/htm_uart.v", "--clocks-a-bit", 8, "--timeout", 500).out
