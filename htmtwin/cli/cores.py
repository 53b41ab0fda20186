"""Options of the commands that take either a design's `htm_top` or the word stage."""

import argparse

from htmtwin.cli.common import add_data
from htmtwin.cli.hardware import add_subject
from htmtwin.cli.words import STAGE_OPTIONS, add_word_options
from htmtwin.errors import InputError

WORD_OPTIONS = ("lexicon", *STAGE_OPTIONS)


def add_core(parser: argparse.ArgumentParser, default: str, before_words: str = "digits") -> None:
    """`default` is the design without `--words`, and `before_words` that with it."""
    add_subject(parser, default)
    add_data(parser)
    summary = f"take the word stage behind the recognizer (default: {before_words}), as `htmtwin words` does"
    parser.add_argument("--words", action="store_true", help=summary)
    add_word_options(parser)
    parser.set_defaults(before_words=before_words)


def wants_words(args: argparse.Namespace) -> bool:
    if args.words:
        args.default_design = args.before_words
    elif given := [name for name in WORD_OPTIONS if getattr(args, name) is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} describes the word stage; give --words too")
    return bool(args.words)


def folder_name(args: argparse.Namespace) -> str:
    return ("reader" if getattr(args, "chained", False) else "words") if args.words else ""
