import collections
import math
import sys

import pytest

from htmtwin import tools
from htmtwin.benchmarks import commands
from htmtwin.benchmarks.command_inputs import MADE_BY, WRITTEN_BY
from htmtwin.cli.main import COMMANDS, _parser


def test_every_command_is_timed_by_a_line_that_it_accepts():
    fields = collections.ChainMap({"n": "3"}, dict.fromkeys(["out", *MADE_BY, *WRITTEN_BY], "file"))
    lines = [f"{case.line} {case.warm_up or ''}".format_map(fields).split() for case in commands.CASES.values()]
    for line in [*lines, *(line.format_map(fields).split() for line in MADE_BY.values())]:
        _parser(line[0]).parse_args(line)
    assert set(COMMANDS) - {line[0] for line in lines} == {"bench", "setup"}


def test_a_command_is_timed_at_two_sizes_and_beside_another_installation(htmtwin, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "ROUNDS", 1)
    monkeypatch.setitem(commands.CASES, "golden", commands.CASES["golden"]._replace(size=2))
    (other := tmp_path / "other").write_text('#!/bin/sh\necho "$@" > asked\n')
    other.chmod(0o755)
    small, ratio, large = htmtwin("bench", "commands", "--only", "golden", "--against", other, "--json").json["figures"]
    assert (tmp_path / "asked").read_text().startswith("golden word --train 2 --test 2 --out ")
    assert small["value"] > 0 and 0 < ratio["value"] < 1
    assert (large["name"], large["at_most"]) == ("golden, 20", 13 * small["value"])


def test_a_command_that_fails_is_not_taken_for_a_quick_one(monkeypatch):
    monkeypatch.setitem(commands.CASES, "doctor", commands.Case("doctor", "doctor --no-such-option"))
    (figure,) = commands.run(["doctor"])
    assert math.isnan(figure.value) and not figure.met


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["commands", "--only", "trian"], "no command is timed as 'trian'"),
        (["commands", "--against", "nowhere"], "nowhere is not a program"),
        (["golden", "--only", "train"], "go with the benchmark 'commands'"),
    ],
)
def test_a_mistaken_choice_is_named(arguments, message, htmtwin):
    finished = htmtwin("bench", *arguments)
    assert finished.status == 2 and message in finished.err


def test_reading_with_a_recognizer_does_not_wait_for_scikit_learn():
    program = "import sys, htmtwin.models.recognizer; sys.exit('sklearn' in sys.modules)"
    assert tools.run([sys.executable, "-c", program]).returncode == 0
