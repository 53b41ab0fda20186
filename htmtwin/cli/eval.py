"""`htmtwin eval`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.cli.circuit import add_device, circuit_from, device_keys
from htmtwin.cli.common import Outcome, add_data, add_out, out_folder, text_table
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.model_file import Model
    from htmtwin.models.evaluation import Evaluation

MOST_CLASSES_IN_TEXT = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a file made by 'htmtwin train'")
    add_data(parser)
    add_device(parser, model=False)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the device")
    add_out(parser, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.model_file import load_model
    from htmtwin.models import evaluate
    from htmtwin.threads import importing

    if args.device:
        return _on_crossbar(args)
    if args.process:
        raise InputError("--process is for a crossbar, so it needs --device")
    if args.set:
        raise InputError("--set changes a device's keys, so it needs --device")
    model = load_model(args.model)
    args.resolved_design = model.design
    out = out_folder(args)
    with importing("matplotlib.figure"):
        found = evaluate(model, args.data, args.test, args.seed)
    return _outcome(args, model, found, out)


def _on_crossbar(args: argparse.Namespace) -> Outcome:
    from htmtwin.analog.crossbar.scores import describe_error
    from htmtwin.models.crossbar import describe_device, evaluate_on_chip, plan_of

    _, request = circuit_from(args)
    model, device = request.model, request.device
    assert model and device
    plan_of(model.design, device, request.process)
    out = out_folder(args)
    made, found, golden = evaluate_on_chip(model, device, args.data, args.test, args.seed, args.train, request.process)
    outcome = _outcome(args, model, found, out)
    lines = [
        describe_device(device),
        request.process.note,
        f"The golden model reads {golden.accuracy:.2%} of the same samples.",
        describe_error(made.score_error or 0),
    ]
    if made.most_writes is not None:
        lines.append(f"A device got {made.mean_writes:,.1f} pulses on average, and at most {made.most_writes:,}.")
    added = {"golden_accuracy": golden.accuracy, "mean_writes": made.mean_writes, "most_writes": made.most_writes}
    added["score_error"] = made.score_error
    return Outcome({**outcome.result, **added, **device_keys(request)}, "\n".join([*lines, outcome.text]))


def _outcome(args: argparse.Namespace, model: "Model", found: "Evaluation", out: Path) -> Outcome:
    from htmtwin.data.dataset import accuracy_scope
    from htmtwin.models import draw_evaluation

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
    labels, answers = found.occurring
    answers = answers if len(answers) <= MOST_CLASSES_IN_TEXT else answers[:0]
    shares = confusion.diagonal() / confusion.sum(axis=1).clip(1)
    rows = [(names[at], confusion[at].sum(), f"{shares[at]:.1%}", *confusion[at, answers]) for at in labels]
    scope = accuracy_scope(found.labels, names)
    headline = f"Accuracy {found.accuracy:.2%}: {confusion.trace():,} of {samples:,} samples of {args.data}{scope}."
    table = text_table(("class", "samples", "right", *(f"→{names[at]}" for at in answers)), rows)
    return Outcome(result, f"{headline}\n\n{table}\n\nThe confusion matrix and the worst errors are drawn in {out}")
