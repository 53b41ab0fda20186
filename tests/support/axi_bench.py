"""cocotb tests of the C driver on `htm_axi`, run by tests/hdl/test_axi.py. Offsets come from its header."""

import ctypes
import itertools
import os
import re
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiResp,
    AxiStreamBus,
    AxiStreamFrame,
    AxiStreamSink,
    AxiStreamSource,
)

from htmtwin.design import load_design
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import load_model

FOLDER = Path(os.environ["AXI_EXPORT"])
DESIGN = load_design(FOLDER / "resolved-design.yaml")
C = {
    name: int(value, 0)
    for name, value in re.findall(r"^#define HTM_(\w+) (0x[0-9A-F]+|\d+)u?\b", (FOLDER / "htm_axi.h").read_text(), re.M)
}
OK, REFUSED, OUT_OF_RANGE, TIMEOUT = range(4)
PIXEL = f"<u{C['BYTES_PER_PIXEL']}"
timed_test = cocotb.test(timeout_time=900, timeout_unit="us")


class System:
    """A processor, a camera and a reader of results around the design, and the golden model beside it."""

    @classmethod
    async def start(cls, dut, pauses=False):
        self = cls()
        self.dut, self.random, self.golden = dut, np.random.default_rng(0), build_pipeline(DESIGN)
        for name in ("s_axil_awvalid", "s_axil_wvalid", "s_axil_arvalid", "s_axis_tvalid", "m_axis_tready"):
            dut[name].value = 0
        dut.rst.value = 1
        Clock(dut.clk, 10, "ns").start(start_high=False)
        await ClockCycles(dut.clk, 3)
        dut.rst.value = 0
        self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk)
        self.pixels = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk)
        self.has_dma = hasattr(dut, "m_axis_tkeep")
        lanes = {} if self.has_dma else {"byte_lanes": 1}
        self.results = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, **lanes)
        writes, reads = self.bus.write_if, self.bus.read_if
        ends = (writes.aw_channel, writes.w_channel, writes.b_channel, reads.ar_channel, reads.r_channel)
        for end in (*ends, self.pixels, self.results) if pauses else ():
            end.set_pause_generator(itertools.cycle((self.random.random(37) < 0.5).tolist()))

        # The header's own functions, compiled, with their bus accesses sent to the simulation.
        self.driver = ctypes.CDLL(str(FOLDER / "driver.so"))
        self.callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32)(resume(self._read_dword)),
            ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32)(resume(self._write_dword)),
        )
        self.driver.connect_bus(*self.callbacks)
        return self

    async def _read_dword(self, offset):
        return await self.bus.read_dword(offset)

    async def _write_dword(self, offset, value):
        await self.bus.write_dword(offset, value)

    async def call(self, function, *arguments):
        arguments = [each.ctypes if isinstance(each, np.ndarray) else ctypes.c_uint32(each) for each in arguments]
        return await bridge(lambda: self.driver[f"call_{function}"](*arguments))()

    async def read(self, name):
        return await self.bus.read_dword(C[name])

    async def write(self, name, value):
        return (await self.bus.write(C[name], value.to_bytes(4, "little"))).resp

    async def state(self):
        arrays = {name: np.zeros(values.shape, np.int32) for name, values in self.golden.state.items()}
        for name, values in arrays.items():
            assert await self.call(f"read_{name}", values) == OK
        return {name: values.tolist() for name, values in arrays.items()}

    def golden_state(self):
        return {name: values.tolist() for name, values in self.golden.state.items()}

    def images(self, count):
        return self.random.integers(DESIGN.image.max_pixel + 1, size=(count, *DESIGN.image.shape)).astype(PIXEL)

    def send(self, image, label=None):
        self.pixels.send_nowait(AxiStreamFrame(image.tobytes(), tuser=0 if label is None else label << 1 | 1))

    async def expect_match(self, image):
        wanted = self.golden.match(image[None])
        values, received = np.append(wanted["score"], wanted["winner"]).astype("<i4"), await self.results.recv()
        if self.has_dma:
            assert bytes(received.tdata) == values.tobytes()
        else:
            assert list(received.tdata) == (values.astype(np.int64) % (1 << 8 * C["BYTES_PER_SCORE"])).tolist()
        return values[-1]

    async def classify(self, image):
        """The driver's answer, which must be golden's."""
        winner, scores = np.zeros(1, np.uint32), np.zeros(DESIGN.classes, np.int32)
        assert await self.call("classify", image, winner, scores) == OK
        wanted = self.golden.match(image[None])
        assert (winner[0], scores.tolist()) == (wanted["winner"][0], wanted["score"][0].tolist())
        return scores


@timed_test
async def registers_read_as_the_header_says(dut):
    system = await System.start(dut, pauses=True)
    names = [name.removesuffix("_RESET") for name in C if name.endswith("_RESET")]
    assert len(names) == 15
    reads = [cocotb.start_soon(system.read(name)) for name in names]
    assert [await read for read in reads] == [C[f"{name}_RESET"] for name in names]
    assert await system.read("IMAGE") == DESIGN.image.height << 16 | DESIGN.image.width
    assert await system.read("SHAPE") == DESIGN.lanes << 16 | DESIGN.image.bits << 11 | DESIGN.classes
    assert await system.call("probe")


@timed_test
async def the_driver_loads_reads_back_and_clears(dut):
    system = await System.start(dut)
    cleared = system.golden_state()
    half = 1 << DESIGN.memory.bits - 1
    counters = system.golden.state["counters"]
    counters[...] = system.random.integers(-half, half, size=counters.shape)
    assert await system.call("load_counters", counters.astype(np.int32)) == OK
    too_large = np.append(np.zeros(counters.size - 1), half).astype(np.int32)
    assert await system.call("load_counters", too_large) == OUT_OF_RANGE

    image, trained = system.images(2)
    system.send(image)
    await system.expect_match(image)
    system.send(trained, label=1)
    system.golden.train(trained[None], np.array([1]))
    await system.results.recv()
    assert await system.state() == system.golden_state()
    assert await system.call("clear") == OK
    assert await system.state() == cleared


@timed_test
async def bad_commands_are_refused(dut):
    system = await System.start(dut)
    read, write = C["OPERATION_READ"], C["OPERATION_WRITE"]
    assert await system.call("command", write, 0, 1) == OK
    assert await system.read("EVENTS") == 0
    for operation, address in ((write, 1 << 31), (write, (1 << len(dut.twin.s_ctrl_tdest)) - 1), (3, 0)):
        assert await system.call("command", operation, address, 2) == REFUSED
    assert await system.call("command", read, 0, 0) == OK
    assert [await system.read("DATA"), await system.read("EVENTS")] == [1, C["EVENTS_REFUSED"]]


@timed_test
async def pausing_and_discarding_act_between_frames(dut):
    system = await System.start(dut)
    images = system.images(3)
    system.results.pause = True
    for image in images:
        system.send(image)
    await RisingEdge(dut.s_axis_tready)
    assert await system.call("pause") == TIMEOUT  # its result is not being taken
    assert dut.m_axis_tvalid.value
    await system.write("CONTROL", C["CONTROL_DISCARD"])
    system.results.pause = False
    await system.expect_match(images[0])
    assert await system.call("pause") == OK
    await ClockCycles(dut.clk, 4 * DESIGN.frame_beats)
    assert await system.read("MATCHED") == 1

    system.results.pause = True
    await system.call("resume")
    await system.pixels.wait()
    assert await system.call("pause") == OK
    assert await system.read("MATCHED") == 3
    assert not dut.m_axis_tvalid.value


@timed_test
async def any_width_frames_and_scores_go_through_the_registers_alone(dut):
    system = await System.start(dut)
    images = system.images(4)
    assert await system.call("load_model") == OK
    for name, values in load_model(FOLDER / "model.npz").arrays.items():
        system.golden.state[name][...] = values
    await system.write("CONTROL", control := C["CONTROL_ENABLE"] | C["CONTROL_DISCARD"])
    assert (await system.classify(images[0])).any()
    assert await system.call("train", images[1], DESIGN.classes) == OUT_OF_RANGE
    if DESIGN.image.max_pixel < np.iinfo(PIXEL).max:
        too_bright, winner = images[1].astype(PIXEL), np.zeros(1, np.uint32)
        too_bright[-1, -1] = DESIGN.image.max_pixel + 1
        assert await system.call("train", too_bright, 2) == OUT_OF_RANGE
        assert await system.call("classify", too_bright, winner, np.zeros(DESIGN.classes, np.int64)) == OUT_OF_RANGE
    assert await system.call("train", images[1], 2) == OK
    system.golden.train(images[1:2], np.array([2]))
    await system.classify(images[1])
    assert await system.read("CONTROL") == control

    # A program that stopped in mid-frame, and one that left its result unread.
    words = -(-C["FRAME_BYTES"] // 4)
    for written in (3, words):
        await system.write("CONTROL", C["CONTROL_MANUAL"])
        await ClockCycles(dut.clk, 5)
        assert (await system.bus.read(C["STREAM"], 4)).resp == AxiResp.SLVERR
        assert (await system.bus.write(C["STREAM"], b"ab")).resp == AxiResp.SLVERR
        for _ in range(written):
            assert await system.write("STREAM", 0x01020304) == AxiResp.OKAY
        await system.classify(images[2])
    assert [await system.read(name) for name in ("TRAINED", "MATCHED", "MALFORMED")] == [1, 5, 1]
    assert system.results.empty()


@timed_test
async def any_width_the_driver_cuts_in_between_streamed_frames(dut):
    system = await System.start(dut, pauses=True)
    images = system.images(5)
    assert await system.call("select_train", 1) == OK
    system.send(images[0])
    await RisingEdge(dut.s_axis_tready)
    await system.call("select_match")  # too late for the frame that has begun
    system.golden.train(images[:1], np.array([1]))
    assert (await system.results.recv()).tuser == C["FLAG_TRAIN"]

    for image in images[1:4]:
        system.send(image)
    await ClockCycles(dut.clk, 10)
    await system.classify(images[4])
    for image in images[1:4]:
        await system.expect_match(image)
