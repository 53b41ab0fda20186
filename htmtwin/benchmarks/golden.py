"""The golden model of Algorithm 1: speed, and how time and memory grow."""

from functools import partial

from htmtwin.benchmarks.measure import Figure, peak_bytes, seconds
from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import BlockDesign, load_design, require_kind
from htmtwin.golden.run import run_golden

WORDS = 2_000


def run() -> list[Figure]:
    """Half of the words train and half test; composing them is in the time."""
    design, dataset = require_kind(load_design("word"), BlockDesign), load_dataset()
    workloads = (make_workload(design, dataset, words // 2, words // 2) for words in (WORDS, 10 * WORDS))
    small, large = (partial(run_golden, design, workload) for workload in workloads)
    # Ten small runs take as long as the large one, so a busy machine slows both alike.
    small_seconds = seconds(lambda: [small() for _ in range(10)], repeats=3) / 10
    large_seconds = seconds(large, repeats=3)
    return [
        Figure("golden model", 10 * WORDS / large_seconds, "words/s", at_least=2_000),
        Figure("golden time at 10× the words", large_seconds / small_seconds, "×", at_most=13),
        Figure("golden working memory at 10× the words", peak_bytes(large) / peak_bytes(small), "×", at_most=1.2),
    ]
