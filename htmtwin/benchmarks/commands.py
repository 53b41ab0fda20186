"""How long a user waits for each command, start-up included, and how that grows with the input."""

import math
import resource
import shlex
import shutil
import string
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from htmtwin import tools
from htmtwin.benchmarks.command_inputs import MADE_BY, WRITTEN_BY
from htmtwin.benchmarks.measure import Figure
from htmtwin.errors import InputError, suggestion
from htmtwin.progress import announce

OURS = (sys.executable, "-m", "htmtwin")
MOST_GROWTH = 13  # of the time, for ten times the input
LEAST_SPEED_UP = 2
ROUNDS, ROUNDS_SECONDS = 3, 4  # a quick command is run up to this often, and the shortest run counts


class Case(NamedTuple):
    """A command line, in which {n} is the size, {out} a new folder, and any other field a file of `command_inputs`.

    Without a `unit`, there is no larger input. `warm_up` is added for a first run, which only fills the caches of
    compiled code; a case that has none to fill says None.
    """

    name: str
    line: str
    size: int = 0
    unit: str = ""
    warm_up: str | None = None


# What users run all day. With another installation to compare, these have a goal.
EVERYDAY = (
    Case("train-mnist", "train digits --data mnist --model {out}/m.htm --out {out}", warm_up="--train 300"),
    Case("eval-mnist", "eval {mnist_model} --data mnist --out {out}", warm_up="--test 10"),
    Case("predict-five", "predict {mnist_model} {page}", 5, warm_up=""),
    Case("verilog-raw", "verilog digits-raw --out {out}", warm_up=""),
    Case("diff-digits", "diff {digits_run}/golden.jsonl {digits_run}/golden.jsonl", 2000),
)
_TRAIN = "train digits --set training.epochs=1 --data {training_set} --model {out}/m.htm --out {out}"
_WORDS = "words --model {model} --lexicon {lexicon} --test 200 --simulator none --out {out}"
_CROSSBAR = "--model {tiny_model} --device rram --out {out}"
_FRAMES = "--data {three_classes} --train {n} --test {n} --out {out}"
_FEW_FRAMES = "--train {n} --test {n} --out {out}"  # of the built-in digits, which have no more than a thousand
GROWING = (
    Case("train", _TRAIN, 60_000, "images"),
    Case("eval", "eval {model} --data {test_set} --out {out}", 10_000, "images"),
    Case("predict", "predict {model} {page}", 50, "digits"),
    Case("data", "data show {test_set} --out {out}", 10_000, "images"),
    Case("verilog", "verilog digits --set classes={n} --out {out}", 8, "classes"),
    Case("golden", f"golden word {_FEW_FRAMES}", 200, "words of each kind"),
    Case("diff", "diff {word_run}/golden.jsonl {word_run}/golden.jsonl", 200, "words of each kind"),
    Case("sim", f"sim tiny --corners 1 {_FEW_FRAMES}", 100, "frames of each kind"),
    Case("sim-fast", f"sim digits-tiny --simulator fast --corners 1 {_FRAMES}", 5000, "frames of each kind", ""),
    Case("vectors", f"vectors digits-tiny --corners 1 {_FRAMES}", 1000, "frames of each kind"),
    Case("report", "report {sim_run} --out {out}", 1000, "frames of each kind"),
    Case("stream", "stream anomaly --data {series} --out {out}", 20_000, "rows", ""),
    Case("words", _WORDS, 5000, "words in the lexicon", ""),
    Case("words-edits", f"{_WORDS} --edits 2", 5000, "words in the lexicon", ""),
    Case("board", f"board digits-tiny --simulate {_FEW_FRAMES}", 10, "frames of each kind", ""),
    Case("sweep", "sweep digits-tiny --vary memory.margin=8,16 --data {training_set} --out {out}", 5000, "images"),
    Case("reproduce", "reproduce table1 --runs {n} --out {out}", 10, "runs"),
    Case("analog", "analog --nominal --decisions {n} --reads {n} --out {out}", 20, "decisions and reads"),
    Case("analog-process", f"analog {_CROSSBAR} --process sky130 --nominal --test {{n}}", 1, "image(s)"),
    Case("sim-mixed", f"sim-mixed {_FEW_FRAMES}", 1, "frame(s) of each kind"),
    Case("variation", "variation --vary stuck_fraction --runs {n} --out {out}", 1, "chip(s)"),
    Case("synth", "synth tiny --set classes={n} --no-route --out {out}", 2, "classes", ""),
    Case("mutate", "mutate tiny --mutants {n} --corners 1 --proof-seconds 0 --out {out}", 2, "mutants"),
    Case("formal", "formal inhibition-max --out {out}"),
    Case("bitstream", "bitstream tiny --out {out}"),
    Case("doctor", "doctor"),
)
CASES = {case.name: case for case in (*EVERYDAY, *GROWING)}


class Times(NamedTuple):
    clock: float
    processor: float


def run(only: Sequence[str] = (), against: Path | None = None) -> list[Figure]:
    """Time the named cases, or all. `against` is another installation's `htmtwin`.

    It is timed on the everyday cases, and on the smaller input of any other that is named.
    """
    names = [name for given in only or CASES for name in _expanded(given)]
    if against and not shutil.which(against):
        raise InputError(f"{against} is not a program; name another installation's htmtwin")
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as folder:
        runner = _Runner(Path(folder), [str(against)] if against else [])
        cases = (CASES[name] for name in dict.fromkeys(names))
        return [figure for case in cases for figure in _measure(case, runner, compare=bool(only) or case in EVERYDAY)]


def _expanded(name: str) -> list[str]:
    if name not in (known := {"everyday": [case.name for case in EVERYDAY], **{name: [name] for name in CASES}}):
        raise InputError(f"no command is timed as '{name}'; {suggestion(name, known)}")
    return known[name]


def _measure(case: Case, runner: "_Runner", *, compare: bool) -> list[Figure]:
    announce(f"  {case.name}")
    programs = [OURS, runner.other] if runner.other and compare else [OURS]
    for program in programs if case.warm_up is not None else ():
        runner.times(program, f"{case.line} {case.warm_up}", case.size)
    # In turns, so that a busy machine slows both alike.
    rounds: list[list[Times]] = []
    while len(rounds) < ROUNDS and sum(each[0].clock for each in rounds) < ROUNDS_SECONDS:
        rounds.append([runner.times(program, case.line, case.size) for program in programs])
    ours, *theirs = (min(column) for column in zip(*rounds, strict=True))
    name = f"{case.name}, {case.size:,} {case.unit}" if case.unit else case.name
    figures = [_figure(name, ours)]
    if theirs and (case in EVERYDAY or math.isfinite(theirs[0].clock)):
        unit = f"× ({theirs[0].clock:.3g} s)"
        goal = LEAST_SPEED_UP if case in EVERYDAY else None
        figures.append(Figure(f"{name}, against the other", theirs[0].clock / ours.clock, unit, at_least=goal))
    if case.unit:
        large = runner.times(OURS, case.line, 10 * case.size)
        figures.append(_figure(f"{case.name}, {10 * case.size:,}", large, MOST_GROWTH * ours.clock))
    return figures


def _figure(name: str, times: Times, at_most: float | None = None) -> Figure:
    if math.isnan(times.clock):
        return Figure(name, math.nan, "failed", at_least=0)
    return Figure(name, times.clock, f"s ({times.processor:.3g} s of processor time)", at_most=at_most)


class _Runner:
    """Runs command lines in a folder that holds their inputs."""

    def __init__(self, folder: Path, other: Sequence[str]) -> None:
        self.folder, self.other = folder, other

    def times(self, program: Sequence[str], line: str, size: int, out: Path | None = None) -> Times:
        """Not numbers if it fails. Unless `out` is given, its outputs are removed, so that none is found again."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            fields = {"n": size, "out": out or scratch}
            names = [name for _, name, _, _ in string.Formatter().parse(line) if name and name not in fields]
            fields |= {name: self._input(name, size) for name in names}
            command = [*program, *(word.format_map(fields) for word in line.split())]
            before = _now()
            done = tools.run(command)
            after = _now()
        # A few mutants always survive so short a check, which is no reason to doubt the time.
        if done.returncode not in ((0, 1) if line.startswith("mutate") else (0,)):
            announce(f"{shlex.join(command)} ended with {done.returncode}: {done.stdout.strip()[-300:]}")
            return Times(math.nan, math.nan)
        return Times(after.clock - before.clock, after.processor - before.processor)

    def _input(self, name: str, size: int) -> Path:
        if name in WRITTEN_BY:
            suffix, write = WRITTEN_BY[name]
            if not (path := self.folder / f"{name}-{size}{suffix}").exists():
                write(path, size)
        elif not (path := self.folder / f"{name}-{size * ('{n}' in MADE_BY[name])}").exists():
            # The other installation is taken for the older, whose files open in both.
            self.times(self.other or OURS, MADE_BY[name], size, path)
        return path


def _now() -> Times:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Times(time.perf_counter(), children.ru_utime + children.ru_stime)
