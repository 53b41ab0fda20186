"""`htmtwin words`."""

import argparse
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.cli.checking import add_checking, coverage_line, failure_lines, note_replay, options_from, time_line
from htmtwin.cli.common import Outcome, add_data, add_out, count, out_folder, positive
from htmtwin.cli.hardware import add_subject, subject_from
from htmtwin.cli.sources import add_sources, sources_from
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.sim.cores.words import WordBatch, WordCore
    from htmtwin.sim.result import CheckResult
    from htmtwin.words.reader import Reading, WordReader, WrittenWords

DEFAULT_WORDS = 60
STAGE_OPTIONS = ("entries", "length", "reject_margin", "check_margin", "edits", "edit_costs")
EDITS = "  Edits       up to {}; missing costs {}, extra {}, swapped {}"
TALLY = "  Read        {found:,} of {right_words:,} right words found, {caught:,} of {misspelt_words:,} misspelt caught"


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, "digits")
    add_word_options(parser)
    add_data(parser)
    parser.add_argument("--read", type=Path, nargs="+", metavar="IMAGE", help="run these scanned words, not --data's")
    parser.add_argument("--expect", metavar="WORD", help="check the scanned words against this one")
    parser.add_argument("--chained", action="store_true", help="also export and check it behind the recognizer")
    add_sources(parser)
    add_checking(parser, "none")
    parser.add_argument("--name", default="", help="prefix for every module")
    add_out(parser)


def add_word_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="one word a line (default: 1,000 random words)")
    parser.add_argument("--entries", type=positive, metavar="N", help="slots in the hardware (default: 1,024, or more)")
    parser.add_argument("--length", type=positive, metavar="N", help="longest word (default: the lexicon's)")
    parser.add_argument("--reject-margin", type=count, metavar="COST", help="highest cost of a word that is accepted")
    parser.add_argument("--check-margin", type=count, metavar="COST", help="highest cost of a character not flagged")
    parser.add_argument("--edits", type=count, metavar="N", help="allow up to N missing, extra or swapped characters")
    kinds = ("MISSING", "EXTRA", "SWAPPED")
    parser.add_argument("--edit-costs", type=count, nargs=len(kinds), metavar=kinds, help="the cost of each edit")


def word_check_from(args: argparse.Namespace, *, chained: bool = False) -> tuple["WordCore", "WordBatch"]:
    """The word stage and the workload that `add_subject`, `add_word_options` and `add_data` name."""
    reader = _reader(args)
    return reader.chained_core if chained else reader.core, reader.workload(_composed(args, reader), chained=chained)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.hdl.export import module_name

    module_name("", args.name)
    if args.expect is not None and not args.read:
        raise InputError("--expect names the word in the images of --read; give those too")
    sources = sources_from(args)
    if sources and args.simulator == "none":
        raise InputError("--verilog is checked in a simulator, so it cannot go with --simulator none")
    reader = _reader(args, reads_images=bool(args.read))
    words = reader.scanned_words(args.read, args.expect) if args.read else _composed(args, reader)
    out, stage, sizes = out_folder(args), reader.stage, reader.stage.design
    files = {"alone": sources or reader.export(out, args.name)}
    if args.chained:
        files["chained"] = reader.export_chained(out, args.name)
    settings = {key: getattr(args, key) for key in ("simulator", "all_traces", "waves", "replay")}
    checks: dict[str, CheckResult] = {}
    lines: list[str] = []
    # A saved case is of one module, and the command that replays it has --chained only if that is the one.
    for kind in [] if args.simulator == "none" else list(files)[-1:] if args.replay else files:
        chained = kind == "chained"
        folder = out / kind if chained else out
        found = reader.check(
            words, folder, chained=chained, verilog=files[kind], options=options_from(args), **settings
        )
        note_replay(found, [word for word in args.argv if chained or word != "--chained"])
        checks[kind], lines = found, lines + _verdict(found)
    passed = all(found.passed for found in checks.values())
    lines = lines or [f"Exported {', '.join(map(str, files.values()))}; nothing was simulated."]
    lines += [
        f"  Lexicon     {len(reader.lexicon):,} words in {sizes.entries:,} slots of {sizes.length} characters",
        f"  Margins     reject {stage.reject_margin}, check {stage.check_margin}",
    ]
    edits = {"edits": sizes.edits, "edit_costs": stage.edit_costs} if sizes.edits else {}
    lines += [EDITS.format(sizes.edits, *stage.edit_costs)] if edits else []
    result: dict[str, Any] = {
        "passed": passed if checks else None,
        "checks": {k: {**c.as_dict(), "words": c.frames, "stalls": c.output_stalls} for k, c in checks.items()},
        "verilog": files,
        "lexicon_words": len(reader.lexicon),
        "reject_margin": stage.reject_margin,
        "check_margin": stage.check_margin,
        **edits,
        "out": out,
    }
    if passed and args.read:
        readings = list(zip(words.scans, reader.readings(words), strict=True))
        result["readings"] = [
            {"image": image, "line": line[0].line, **asdict(read)} for (image, line), read in readings
        ]
        lines += [f"  {image}: {_reading(read, len(line), args.expect)}" for (image, line), read in readings]
    elif passed:
        result |= reader.tally(words)
        lines.append(TALLY.format(**result) + (f", {result['corrected']:,} corrected" if edits else ""))
    return Outcome(result, "\n".join([*lines, f"  Files       {out}"]), passed)


def _reader(args: argparse.Namespace, *, reads_images: bool = False) -> "WordReader":
    from htmtwin.words.reader import WordReader, lexicon_for, require_recognizer, train_for_words

    subject = subject_from(args)
    design = require_recognizer(subject.design)
    if args.model and args.train is not None:
        raise InputError("--train cannot go with --model, which is trained already")
    reading = {"wildcard": bool(args.edits), "length": args.length}
    if subject.model:
        model = replace(subject.model, design=design)
    else:
        model = train_for_words(
            design, args.data, args.train, args.seed, args.lexicon, calibrate=reads_images, **reading
        )
    sizes = {key: getattr(args, key) for key in STAGE_OPTIONS}
    return WordReader(model, lexicon_for(model, args.lexicon, args.entries, args.seed, **reading), **sizes)


def _composed(args: argparse.Namespace, reader: "WordReader") -> "WrittenWords":
    return reader.composed_words(args.data, DEFAULT_WORDS if args.test is None else args.test, args.seed)


def _verdict(found: "CheckResult") -> list[str]:
    if not found.passed:
        return [found.verdict, *failure_lines(found)]
    return [
        found.verdict,
        f"  Words       {found.frames:,} in {found.cycles:,} clock cycles",
        f"  Compared    {found.comparison.values_compared:,} values, 0 mismatches",
        coverage_line(found),
        time_line(found),
    ]


def _reading(found: "Reading", length: int, expected: str | None) -> str:
    from htmtwin.words.reader import Correction

    if found.reading is None:
        return f"{length} characters, more than the word stage holds (see --length)"
    text = f"reads {found.reading}; " + (f"lexicon word {found.word}" if found.word else "not in the lexicon")
    if isinstance(found, Correction):
        if found.suggestion and not found.word:
            text += f"; nearest {found.suggestion}" + (f" ({', '.join(map(str, found.edits))})" if found.edits else "")
        if found.wrong and found.expected_edits:
            return f"{text}; differs from {expected}: {', '.join(map(str, found.expected_edits))}"
    if found.wrong is not None:
        places = ", ".join(str(position + 1) for position in found.wrong)
        text += f"; differs from {expected} at character {places}" if found.wrong else "; as expected"
    return text
