"""`htmtwin words`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.cli.common import Outcome, add_data, add_out, count, out_folder, positive
from htmtwin.cli.hardware import add_subject, subject_from
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.experiments.word_run import WordReader, WrittenWords
    from htmtwin.sim.words.check import WordResult

DEFAULT_WORDS, RANDOM_LEXICON = 60, 1000


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, "digits")
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="one word a line (default: 1,000 random words)")
    parser.add_argument("--entries", type=positive, metavar="N", help="slots in the hardware (default: 1,024, or more)")
    parser.add_argument("--length", type=positive, metavar="N", help="longest word (default: the lexicon's)")
    parser.add_argument("--reject-margin", type=count, metavar="COST", help="highest cost of a word that is accepted")
    parser.add_argument("--check-margin", type=count, metavar="COST", help="highest cost of a character not flagged")
    add_data(parser)
    parser.add_argument("--read", type=Path, nargs="+", metavar="IMAGE", help="run these scanned words, not --data's")
    parser.add_argument("--expect", metavar="WORD", help="check the scanned words against this one")
    parser.add_argument("--simulator", choices=("icarus", "fast", "none"), default="icarus", type=str.lower)
    parser.add_argument("--chained", action="store_true", help="also export and check it behind the recognizer")
    parser.add_argument("--verilog", type=Path, metavar="FILE", help="check this htm_words in place of the export")
    parser.add_argument(
        "--stalls", type=count, choices=range(96), default=0, metavar="PERCENT", help="pause the streams"
    )
    parser.add_argument("--corners", type=count, default=1, metavar="N", help="rounds of corner cases (default: 1)")
    parser.add_argument("--name", default="", help="prefix for every module")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.hdl.export import module_name

    module_name("", args.name)
    if args.expect is not None and not args.read:
        raise InputError("--expect names the word in the images of --read; give those too")
    if args.verilog and args.simulator == "none":
        raise InputError("--verilog is checked in a simulator, so it cannot go with --simulator none")
    reader, words = _prepare(args)
    out, stage, sizes = out_folder(args), reader.stage, reader.stage.design
    files = {"alone": args.verilog or reader.export(out, args.name)}
    if args.chained:
        files["chained"] = reader.export_chained(out, args.name)
    options = {"seed": args.seed, "stalls": args.stalls / 100, "corner_rounds": args.corners, "show_progress": True}
    checks = {
        kind: reader.check(file, words, chained=kind == "chained", simulator=args.simulator, **options)
        for kind, file in files.items()
        if args.simulator != "none"
    }
    passed = all(found.passed for found in checks.values())
    lines = [line for kind, found in checks.items() for line in _verdict(files[kind], found)]
    lines = lines or [f"Exported {', '.join(map(str, files.values()))}; nothing was simulated."]
    lines += [
        f"  Lexicon     {len(reader.lexicon):,} words in {sizes.entries:,} slots of {sizes.length} characters",
        f"  Margins     reject {stage.reject_margin}, check {stage.check_margin}",
    ]
    result = {
        "passed": passed if checks else None,
        "checks": {kind: found.as_dict() for kind, found in checks.items()},
        "verilog": files,
        "lexicon_words": len(reader.lexicon),
        "reject_margin": stage.reject_margin,
        "check_margin": stage.check_margin,
        "out": out,
    }
    if passed:
        details, text = _readings(args, reader, words) if args.read else _tally(reader, words)
        result, lines = result | details, lines + text
    return Outcome(result, "\n".join([*lines, f"  Files       {out}"]), passed)


def _prepare(args: argparse.Namespace) -> tuple["WordReader", "WrittenWords"]:
    """Without `--model`, the recognizer is trained on `--data` first, once the lexicon is known to be sound."""
    import numpy as np

    from htmtwin.data import load_dataset
    from htmtwin.data.lexicon import paired_lexicon, read_lexicon
    from htmtwin.design import RecognizerDesign, require_kind
    from htmtwin.experiments.word_run import WordReader
    from htmtwin.models import train

    subject = subject_from(args)
    design = require_kind(subject.design, RecognizerDesign)
    if args.model and args.train is not None:
        raise InputError("--train cannot go with --model, which is trained already")
    if subject.model:
        model = replace(subject.model, design=design)
    else:
        dataset = load_dataset(args.data, args.seed)
        if args.lexicon:
            read_lexicon(args.lexicon, dataset.class_names)
        model, _ = train(design, dataset, args.train, args.seed)
    if args.lexicon:
        lexicon = read_lexicon(args.lexicon, model.class_names)
    else:
        size = min(RANDOM_LEXICON, max(2, (args.entries or RANDOM_LEXICON) // 2 * 2))
        lexicon = paired_lexicon(size, model.design.classes, np.random.default_rng(args.seed))
    sizes = {key: getattr(args, key) for key in ("entries", "length", "reject_margin", "check_margin")}
    reader = WordReader(model, lexicon, **sizes)
    if args.read:
        return reader, reader.scanned_words(args.read, args.expect)
    return reader, reader.composed_words(args.data, DEFAULT_WORDS if args.test is None else args.test, args.seed)


def _verdict(verilog: Path, found: "WordResult") -> list[str]:
    if not found.passed:
        first = str(found.comparison.first).replace(" at frame ", " at word ", 1)
        return [f"FAIL: {verilog}, in {found.failed_in}.", f"  First       {first}"]
    hit = sum(map(bool, found.corners.values()))
    return [
        f"PASS: {verilog} agrees with the golden model, bit for bit.",
        f"  Words       {found.words:,} in {found.cycles:,} clock cycles",
        f"  Compared    {found.comparison.values_compared:,} values, 0 mismatches; {hit} kinds of corner case hit",
    ]


def _tally(reader: "WordReader", words: "WrittenWords") -> tuple[dict[str, Any], list[str]]:
    verdicts = reader.judge(words)
    found = (verdicts.known & (reader.stage.lexicon[verdicts.entry] == words.expected).all(axis=1))[::2]
    caught = ~verdicts.matches[1::2]
    tally = {
        "right_words": len(found),
        "found": int(found.sum()),
        "misspelt_words": len(caught),
        "caught": int(caught.sum()),
    }
    text = (
        "  Read        {found:,} of {right_words:,} right words found, {caught:,} of {misspelt_words:,} misspelt caught"
    )
    return tally, [text.format(**tally)]


def _readings(
    args: argparse.Namespace, reader: "WordReader", words: "WrittenWords"
) -> tuple[dict[str, Any], list[str]]:
    verdicts, spell = reader.judge(words), reader.alphabet.text
    readings, lines = [], []
    for at, image in enumerate(args.read):
        word = spell(reader.stage.lexicon[verdicts.entry[at]]) if verdicts.known[at] else None
        wrong = verdicts.wrong[at].nonzero()[0].tolist() if args.expect else None
        reading = None if verdicts.malformed[at] else spell(verdicts.reading[at])
        readings.append({"image": image, "reading": reading, "word": word, "wrong": wrong})
        if reading is None:
            lines.append(f"  {image}: {words.lengths[at]} characters, more than the word stage holds (see --length)")
            continue
        line = f"  {image}: reads {reading}; " + (f"lexicon word {word}" if word else "not in the lexicon")
        if wrong is not None:
            places = ", ".join(str(position + 1) for position in wrong)
            line += f"; differs from {args.expect} at character {places}" if wrong else "; as expected"
        lines.append(line)
    return {"readings": readings}, lines
