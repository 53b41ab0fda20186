"""`htmtwin eval`."""

import argparse
from pathlib import Path

from htmtwin.cli.common import Outcome, add_data, add_out, out_folder, text_table

MOST_CLASSES_IN_TEXT = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a file made by 'htmtwin train'")
    add_data(parser)
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.model_file import load_model
    from htmtwin.models import draw_evaluation, evaluate

    model = load_model(args.model)
    args.resolved_design = model.design
    out = out_folder(args, args.model.stem)
    found = evaluate(model, args.data, args.test, args.seed)
    names, confusion, samples = found.class_names, found.confusion, len(found.labels)
    result = {
        "model": args.model,
        "data": args.data,
        "accuracy": found.accuracy,
        "samples": samples,
        "confusion": confusion,
        "class_names": names,
        "class_accuracy": found.class_accuracy,
        "mean_confidence": float(found.answers.confidence.mean()),
        "pictures": draw_evaluation(found, model.design.image.max_pixel, out),
        "out": out,
    }
    if found.accuracy is None:
        return Outcome(
            result, f"One class, so no accuracy: {samples:,} samples match it by {result['mean_confidence']:.2%}."
        )
    answers = names if len(names) <= MOST_CLASSES_IN_TEXT else ()
    rows = [
        (name, row.sum(), None if share is None else f"{share:.1%}", *row[: len(answers)])
        for name, row, share in zip(names, confusion, found.class_accuracy, strict=True)
    ]
    headline = f"Accuracy {found.accuracy:.2%}: {confusion.trace():,} of {samples:,} samples of {args.data}."
    table = text_table(("class", "samples", "right", *(f"→{name}" for name in answers)), rows)
    return Outcome(result, f"{headline}\n\n{table}\n\nThe confusion matrix and the worst errors are drawn in {out}")
