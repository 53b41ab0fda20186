"""Run folders made without a simulator, and the report's page read back."""

import base64
import json
import zlib
from html.parser import HTMLParser

import numpy as np

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.golden.run import run_golden
from htmtwin.report.page import write_report
from htmtwin.trace import Record, write_trace

PASSED_SIM = {"passed": True, "values_compared": 9, "mismatches": 0, "corners": {}, "state_read": 1, "state_size": 1}


def write_result(folder, command, result, **provenance):
    run = {"version": 1, "command": command, "command_line": f"htmtwin {command}", "design": None, "seed": 0}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "result.json").write_text(json.dumps({**result, "run": run | {"versions": {}} | provenance}))
    return folder


def write_sim(folder, design="tiny", train=6, test=3, seed=0, **result):
    """What a passing `sim` leaves. The hardware's trace is a copy of golden's."""
    design = load_design(design)
    workload = make_workload(design, load_dataset("sample"), train, test, seed)
    write_result(folder, "sim", PASSED_SIM | result, design=design.resolved())
    workload.save_preview(folder / "inputs.npz")
    run_golden(design, workload, folder / "golden.jsonl")
    (folder / "hardware.jsonl").write_bytes((folder / "golden.jsonl").read_bytes())
    return folder


def write_analog(folder):
    """A `sim`, and a failed `analog` of the same frames on the 4×4 pixels at row 4, as version 1 stored it."""
    design = load_design("tiny-circuit")
    write_sim(folder / "sim", "tiny-circuit")
    run = write_sim(folder / "analog", "tiny-circuit")
    (run / "hardware.jsonl").unlink()
    tile = with_keys(design, {"image.height": 4, "image.width": 4, "hardware.lanes": 1})
    for name in ("golden", "analog"):
        with write_trace(run / f"{name}.jsonl", tile, ["sdr"]) as writer:
            writer.write(Record(frame, "sdr", [0, 1, 0, 1]) for frame in range(9))
    volts, bits = np.zeros((9, 4)), np.zeros((3, 3, 4), dtype=int)
    volts[1, 2], volts[2, 3], bits[2, :, 1] = 0.009, 0.011, 1
    golden = {"ideal_overlap_v": 0 * volts, "golden_templates": 0 * bits}
    np.savez(run / "readings.npz", tolerance_v=0.01, overlap_v=volts, templates=bits, **golden)
    counts = {"name": "receptor_block", "passed": False, "decisions": 36, "mismatches": 1, "differ_in_dead_band": 0}
    block = counts | {"power_w": None, "area_um2": None, "checks": [counts | {"block": "", "first": "too high"}]}
    result = {
        "passed": False,
        "devices": block,
        "blocks": [],
        "corners": [],
        "tile": {"top": 4, "left": 0, "columns": 4},
    }
    return write_result(run, "analog", result, design=design.resolved())


def read_records(path):
    _, *records = map(json.loads, path.read_text().splitlines())
    return {(record["frame"], record["stage"]): record["values"] for record in records}


def edit_trace(path, changes):
    """Give records, by (frame, stage), new values; None removes one."""
    records = read_records(path) | changes
    lines = [{"frame": f, "stage": s, "values": values} for (f, s), values in records.items() if values is not None]
    path.write_text("\n".join([path.read_text().splitlines()[0], *map(json.dumps, lines)]))


class Page(HTMLParser):
    """`tags` are (name, attributes), and `texts` gives the text by the tag that it follows."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((*self.tags[-1], data.strip()))

    def of(self, tag, **attributes):
        return [text for name, found, text in self.texts if name == tag and attributes.items() <= found.items()]

    @property
    def viewer(self):
        return json.loads(*self.of("script", id="viewer-data"))

    def frames(self, run):
        [pack] = (pack for pack in self.viewer["packs"] if pack["run"] == run)
        unpacked = (
            json.loads(zlib.decompress(base64.b64decode(frame[2])), parse_constant=int) for frame in pack["frames"]
        )
        return {
            number: {"mismatches": count, **frame}
            for (number, count, _), frame in zip(pack["frames"], unpacked, strict=True)
        }


def page_of(folder):
    return Page(write_report(folder).page)
