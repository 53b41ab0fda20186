import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from amaranth.sim import Simulator
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from lint import unwaived_warnings

from htmtwin import tools
from htmtwin.data.steps import pack_steps
from htmtwin.design import load_design, with_keys
from htmtwin.hdl.axi.export import export_axi, model_header, register_table
from htmtwin.hdl.axi.registers import design_checksum
from htmtwin.hdl.axi.streams import ResultPath
from htmtwin.hdl.bundle import export_bundle
from htmtwin.hdl.top import build_interface
from htmtwin.model_file import Model

STRICT = ("-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
WIDE_PIXELS = {"image.bits": 12}
DRIVER = """
#include <stdint.h>
static uint32_t (*bus_read)(uint32_t);
static void (*bus_write)(uint32_t, uint32_t);
#define HTM_READ(base, offset) bus_read((uint32_t)(base) + (offset))
#define HTM_WRITE(base, offset, value) bus_write((uint32_t)(base) + (offset), value)
#define HTM_POLL_LIMIT 100
#include "htm_model.h"
void connect_bus(uint32_t (*read)(uint32_t), void (*write)(uint32_t, uint32_t)) { bus_read = read; bus_write = write; }
int call_probe(void) { return htm_probe(0); }
int call_pause(void) { return (int)htm_pause(0); }
void call_resume(void) { htm_resume(0); }
int call_clear(void) { return (int)htm_clear(0); }
int call_command(uint32_t operation, uint32_t at, uint32_t value) { return (int)htm_command(0, operation, at, value); }
int call_load_counters(const int32_t *values) { return (int)htm_load_counters(0, values); }
int call_read_counters(int32_t *values) { return (int)htm_read_counters(0, values); }
int call_load_model(void) { return (int)htm_load_model(0); }
int call_train(const htm_pixel_t *pixels, uint32_t label) { return (int)htm_train(0, pixels, label); }
int call_select_train(uint32_t label) { return (int)htm_select_train(0, label); }
void call_select_match(void) { htm_select_match(0); }
int call_classify(const htm_pixel_t *pixels, uint32_t *winner, htm_score_t *scores) {
    return (int)htm_classify(0, pixels, winner, scores);
}
"""


def compile_c(folder, source, *options, compiler="cc"):
    (folder / "main.c").write_text(source)
    compiled = tools.run([compiler, *STRICT, *options, "main.c"], cwd=folder)
    assert compiled.returncode == 0, compiled.stdout


def random_model(design, names=()):
    generator = np.random.default_rng(0)
    layout = design.state_layout.items()
    return Model(design, {name: generator.integers(low, high + 1, shape) for name, (shape, low, high) in layout}, names)


@pytest.mark.parametrize(
    ("design", "options", "chosen", "count"),
    [
        (load_design("tiny"), {}, ".", 6),
        (with_keys(load_design("tiny"), WIDE_PIXELS), {"stream_bits": 64, "power_up": False}, r"\.any_width_", 2),
    ],
)
def test_the_compiled_header_drives_the_exported_verilog(design, options, chosen, count, tmp_path, monkeypatch):
    bundle, model = export_bundle(design, tmp_path, **options), random_model(design)
    model.save(tmp_path / "model.npz")
    (tmp_path / "htm_model.h").write_text(model_header(model, design))
    compile_c(tmp_path, DRIVER, "-std=c99", "-shared", "-fPIC", "-o", "driver.so")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", tools.require(tools.ICARUS).environment()["PATH"])
    runner, sources = get_runner("icarus"), [bundle.core.verilog, bundle.axi.axi_verilog]
    runner.build(sources=sources, hdl_toplevel="htm_axi", timescale=("1ns", "1ps"))
    environment = {"AXI_EXPORT": str(tmp_path), "COCOTB_LOG_LEVEL": "ERROR"}
    assert get_results(runner.test("axi_bench", "htm_axi", extra_env=environment, test_filter=chosen)) == (count, 0)
    assert unwaived_warnings(*sources) == []


def test_a_model_becomes_c_arrays_and_its_class_names_stay_text(tmp_path):
    design, names = load_design("digits-tiny"), ('"); evil("*/ ??/', "ب1\n")
    model = random_model(design, names)
    export_axi(design, tmp_path)
    (tmp_path / "htm_model.h").write_text(model_header(model, design))
    loop = 'for (i = 0; i < HTM_{0}_COUNT; i++) printf("%d|", (int)htm_model_{1}[i]);'
    loops = "".join(loop.format(name.upper(), name) for name in model.arrays)
    shown = 'for (i = 0; i < HTM_CLASSES; i++) printf("%s|", htm_class_name(i));'
    source = f'#include <stdio.h>\n#include "htm_model.h"\nint main(void) {{ uint32_t i; {loops} {shown} }}\n'
    compile_c(tmp_path, source, "-std=c99", "-o", "show")
    values = [str(value) for array in model.arrays.values() for value in array.ravel()]
    assert tools.run([tmp_path / "show"]).stdout.split("|") == [*values, *names, "2", ""]

    export_axi(with_keys(design, {"memory.delta": 2}), tmp_path)
    assert "of another design" in tools.run(["cc", "-c", "main.c"], cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("score_bits", "stream_bits", "kind"), [(12, 32, "<i4"), (12, 64, "<i4"), (40, 32, "<i8"), (40, 64, "<i8")]
)
def test_a_dma_gets_results_as_an_array_of_integers(score_bits, stream_bits, kind):
    interface = replace(build_interface(load_design("digits-tiny")), score_bits=score_bits)
    path, values, received = ResultPath(interface, stream_bits), [-5, 2 ** (score_bits - 2), 1], bytearray()

    async def send(context):
        for value in values:
            context.set(path.results.payload, {"value": value % 2**interface.result_bits, "last": value == values[-1]})
            context.set(path.results.valid, 1)
            await context.tick().until(path.results.ready)

    async def receive(context):
        for clock in range(40):
            context.set(path.outer.ready, clock % 3 == 2)
            *_, moved, beat = await context.tick().sample(path.outer.valid & path.outer.ready, path.outer.payload)
            received.extend(beat.data.to_bytes(8, "little")[: beat.keep.bit_count() * moved])
            if moved and beat.last:
                return

    simulator = Simulator(path)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send, background=True)
    simulator.add_testbench(receive)
    simulator.run()
    assert received == np.array(values, kind).tobytes()


@pytest.mark.parametrize(("compiler", "options"), [("cc", ["-std=c99"]), ("c++", ["-x", "c++"])])
def test_two_headers_share_a_program_and_know_every_address(tmp_path, compiler, options):
    includes, loops, wanted = ["#include <stdio.h>"], [], []
    for name, preset in (("left", "block-digits"), ("right", "digits-tiny")):
        export = export_axi(load_design(preset), tmp_path / name, name)
        assert re.search(rf"^  {name}_htm_top twin", export.axi_verilog.read_text(), re.MULTILINE)
        includes.append(f'#include "{name}/htm_axi.h"')
        for array in build_interface(load_design(preset)).state:
            array_name = f"{name}_htm_{array.name}"
            loops.append(f'for (i = 0; i < {array_name.upper()}_COUNT; i++) printf("%u\\n", {array_name}_address(i));')
            wanted.append(array.addresses.ravel())
    source = "\n".join([*includes, "int main(void) { uint32_t i;", *loops, "}\n"])
    compile_c(tmp_path, source, *options, "-o", "addresses", compiler=compiler)
    assert list(map(int, tools.run([tmp_path / "addresses"]).stdout.split())) == np.concatenate(wanted).tolist()


def test_the_checksum_follows_the_hardware_alone():
    def checksum(keys):
        return design_checksum(build_interface(with_keys(load_design("tiny"), keys)))

    assert len({checksum(keys) for keys in ({}, {"hardware.lanes": 1}, {"memory.delta": 2}, {"pooler.seed": 5})}) == 4
    assert checksum({"preprocess.deskew": True}) == checksum({})


def test_the_registers_are_those_that_were_released():
    released = (Path(__file__).parents[1] / "released/files/word-registers.md").read_text(encoding="utf-8")
    assert register_table(build_interface(load_design("word"))) in released


def test_the_header_of_a_sequence_memory_sends_a_step_and_takes_its_whole_result(tmp_path):
    export_axi(load_design("sequence-tiny"), tmp_path)
    source = """
#include <stdint.h>
#include <stdio.h>
static uint32_t bus_read(uint32_t at);
static void bus_write(uint32_t at, uint32_t value);
#define HTM_READ(base, offset) bus_read((uint32_t)(base) + (offset))
#define HTM_WRITE(base, offset, value) bus_write((uint32_t)(base) + (offset), value)
#include "htm_axi.h"
static uint32_t control, sent, words;
static uint32_t bus_read(uint32_t at) {
    return at == HTM_STREAM ? ++words : HTM_STATUS_IDLE | HTM_STATUS_ROOM | HTM_STATUS_RESULT;
}
static void bus_write(uint32_t at, uint32_t value) {
    if (at == HTM_STREAM) sent = value;
    else if (value & HTM_CONTROL_MANUAL) control = value;
}
int main(void) {
    htm_score_t result[HTM_SYMBOLS + 2];
    if (htm_step(0, -3, 200, 1, 1, result) != HTM_OK || !HTM_EVENTS_ALARM) return 1;
    printf("%u %d %d %d", sent, !!(control & HTM_CONTROL_TRAIN), result[0], result[9]);
    return htm_step(0, 1 << 22, 0, 0, 0, result) != HTM_OUT_OF_RANGE;
}
"""
    compile_c(tmp_path, source, "-std=c99", "-o", "step")
    finished = tools.run([tmp_path / "step"])
    assert (finished.returncode, finished.stdout) == (0, f"{pack_steps(-3, 200, True).view('<u4').item()} 1 1 10")
