"""Cores for the tests of `diff`, `vectors`, `mutate` and the attached checker."""

import numpy as np

from htmtwin.data.lexicon import random_words
from htmtwin.design.words import WordDesign
from htmtwin.golden.words import Words
from htmtwin.hdl.cores.words.interface import Contents, WordInterface
from htmtwin.hdl.export import verilog_text
from htmtwin.hdl.top import build_interface
from htmtwin.sim.cores.words import WordBatch, WordCore


def results_only_verilog(design, path, top="htm_top", delay=0):
    """A module with the pixel and result streams alone, which keeps each result back for `delay` clocks."""
    ports = build_interface(design).ports
    kept = [port for port in ports if "_axis_" in port.name or port.name in ("clk", "rst")]
    links = {port.name: port.name if port in kept else f"{port.width}'d0" if port.is_input else "" for port in ports}
    links |= {"m_axis_tvalid": "valid", "m_axis_tready": "m_axis_tready && due"}
    declarations = ", ".join(f"{'input' if p.is_input else 'output'} [{p.width - 1}:0] {p.name}" for p in kept)
    lines = [
        f"module {top}({declarations});",
        f"integer age; wire valid; wire due = age >= {delay};",
        "always @(posedge clk) age <= rst || !valid || (m_axis_tlast && m_axis_tready && due) ? 0 : age + 1;",
        "assign m_axis_tvalid = valid && due;",
        f"inner_htm_top inner({', '.join(f'.{name}({link})' for name, link in links.items())});",
        "endmodule",
    ]
    path.write_text("\n".join(lines) + "\n" + verilog_text(design, name="inner"))
    return path


def small_word_stage():
    """The core, and six words for it."""
    design, random = WordDesign(classes=4, score_bits=5, length=3, entries=9), np.random.default_rng(0)
    lexicon = random_words(random.integers(3, size=9) + 1, design.length, design.classes, random)
    expected = random.choice(lexicon, 6)
    lengths = np.count_nonzero(expected, axis=1)
    words = Words(random.integers(-2, 2, (lengths.sum(), design.classes)), lengths, expected)
    return WordCore(WordInterface(design, 8), Contents(lexicon, 3, 2)), WordBatch.of(words)
