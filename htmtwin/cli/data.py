"""`htmtwin data`."""

import argparse
from pathlib import Path

from htmtwin.cli.common import Outcome, add_out, add_seed, design_from, out_folder, positive, text_table


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    show = actions.add_parser("show", help="count a data set's classes and draw what a model will see")
    show.add_argument("subject", nargs="?", metavar="DATA", help="a data set's name or path (default: sample)")
    show.add_argument("--data", help="the same, as the other commands take it")
    show.add_argument("--design", help="a preset or YAML file (default: digits)")
    show.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a design key")
    show.add_argument("--model", type=Path, metavar="FILE", help="use this model's preprocessing")
    show.add_argument("--count", type=positive, default=100, metavar="N", help="images to draw (default: 100)")
    show.set_defaults(default_design="digits")
    add_seed(show)
    add_out(show, lambda args: Path(args.data or args.subject or "sample").stem or "data", plots=True)
    fetch = actions.add_parser("fetch", help="download public data sets")
    fetch.add_argument(
        "names", nargs="*", type=str.lower, metavar="NAME", help="mnist, hoda-digits, ahcd (default: all)"
    )
    fetch.add_argument("--mirror", metavar="URL", help="download from URL/NAME/FILE instead")
    for action in (show, fetch):
        action.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object")


def run(args: argparse.Namespace) -> Outcome:
    return _show(args) if args.action == "show" else _fetch(args)


def _show(args: argparse.Namespace) -> Outcome:
    from htmtwin.data import load_dataset
    from htmtwin.data.pictures import draw_dataset
    from htmtwin.model_file import load_model

    if args.data and args.subject:  # as in the other commands: DESIGN --data DATA
        args.design = args.subject
    design = design_from(args, load_model(args.model).design if args.model else None)
    dataset = load_dataset(args.data or args.subject or "sample", args.seed)
    out = out_folder(args)
    picture = draw_dataset(out / "frames.png", dataset, design, args.count, args.seed)
    names = dataset.class_names
    train, test = dataset.class_counts
    result = {
        "data": dataset.name,
        "train": len(dataset.train),
        "test": len(dataset.test),
        "class_names": names,
        "train_counts": train,
        "test_counts": test,
        "picture": picture,
        "out": out,
    }
    rows = [row for row in zip(range(len(names)), names, train, test, strict=True) if any(row[2:])]
    headline = (
        f"{dataset.name}: {len(rows)} classes, {len(dataset.train):,} training and {len(dataset.test):,} test images."
    )
    table = text_table(("#", "class", "train", "test"), rows)
    return Outcome(result, f"{headline}\n\n{table}\n\nWhat the model will see: {picture}")


def _fetch(args: argparse.Namespace) -> Outcome:
    from htmtwin.data.fetch import PUBLIC_SETS, fetch

    folders = {name: fetch(name, args.mirror) for name in args.names or PUBLIC_SETS}
    sets = [{"name": name, "folder": folder, "terms": PUBLIC_SETS[name].terms} for name, folder in folders.items()]
    return Outcome(
        {"fetched": sets}, "\n".join(f"{name} is in {folder}; use --data {name}" for name, folder in folders.items())
    )
