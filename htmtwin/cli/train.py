"""`htmtwin train`."""

import argparse
import shlex
import time
from pathlib import Path

from htmtwin.cli.common import Outcome, add_data, add_design, add_out, design_from, out_folder


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "digits")
    parser.add_argument("--model", type=Path, required=True, metavar="FILE", help="where to save the model")
    parser.add_argument("--from", dest="start", type=Path, metavar="FILE", help="go on training this model")
    summary = "with --from, train even if the model would forget classes that the data lacks"
    parser.add_argument("--allow-forgetting", action="store_true", help=summary)
    add_data(parser)
    add_out(parser, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.data import load_dataset
    from htmtwin.data.dataset import accuracy_scope, some_classes
    from htmtwin.model_file import check_destination, load_model
    from htmtwin.models import draw_learned, evaluate, load_further, train, train_further
    from htmtwin.models.new_classes import at_risk

    start = load_model(args.start) if args.start else None
    design = design_from(args, start.design if start else None)
    if start:
        start.settle(design, args.start)
    check_destination(args.model, start.as_asked if start else design)
    dataset = load_further(start, args.data, args.seed) if start else load_dataset(args.data, args.seed)
    out = out_folder(args)
    started = time.perf_counter()
    if start:
        model, samples = train_further(start, dataset, args.train, args.seed, allow_forgetting=args.allow_forgetting)
    else:
        model, samples = train(design, dataset, args.train, args.seed)
    seconds = time.perf_counter() - started
    model.save(args.model)
    args.resolved_design = model.design
    pictures = draw_learned(model, out)
    result = {
        "model": args.model,
        "data": dataset.name,
        "samples": samples,
        "class_names": model.class_names,
        "trained_classes": model.taught,
        "seconds": seconds,
        "pictures": pictures,
        "out": out,
    }
    lines = [f"Trained on {samples:,} samples of {some_classes(model.taught, model.class_names)} in {seconds:.1f} s."]
    lines.append(f"  Model       {args.model}")
    if model.calibration:
        lines.append(f"  Confidence  calibrated on {model.calibration.held_out:,} held-out samples")
    if args.test:
        found = evaluate(model, args.data, args.test, args.seed)
        result |= {"accuracy": found.accuracy, "class_accuracy": found.class_accuracy}
        if found.accuracy is not None:
            lines.append(f"  Accuracy    {found.accuracy:.2%}{accuracy_scope(found.labels, model.class_names)}")
    if start and (new := [name for name in model.class_names if name not in start.class_names]):
        lines.append(f"  New         {some_classes(new, model.class_names)}")
    if start and (others := at_risk(model)):
        lines.append(
            f"  At risk     {some_classes(others, model.class_names)} had no samples, and may now be read far worse; "
            "run eval on data that has them"
        )
    lines += [f"  Pictures    {out}"] if pictures else []
    lines.append(f"  Next        {shlex.join(['htmtwin', 'eval', str(args.model), '--data', args.data])}")
    return Outcome(result, "\n".join(lines))
