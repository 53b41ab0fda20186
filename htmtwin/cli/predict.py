"""`htmtwin predict`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from htmtwin.cli.common import Outcome


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a file made by 'htmtwin train'")
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="a glyph, or a word of separate characters")
    parser.add_argument("--glyph", action="store_true", help="take each image as one character, however it is spaced")


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.model_file import load_model
    from htmtwin.models import read_files

    readings = read_files(load_model(args.model), args.images, split=not args.glyph)
    lines = []
    for reading in readings:
        each = ", ".join(f"{character.label} {character.confidence:.0%}" for character in reading.characters)
        lines.append(
            f"{reading.image}: {reading.text}  (confidence: {each})" if each else f"{reading.image}: no writing"
        )
    predictions = [{"text": reading.text, "confidence": reading.confidence, **asdict(reading)} for reading in readings]
    return Outcome({"predictions": predictions}, "\n".join(lines))
