"""`htmtwin golden`."""

import argparse

from htmtwin.cli.common import Outcome, add_data, add_out, out_folder
from htmtwin.cli.hardware import add_as_train, add_subject, subject_from, workload_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    add_data(parser)
    add_as_train(parser)
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.data.dataset import accuracy_scope
    from htmtwin.golden.run import run_golden

    subject = subject_from(args)
    workload = workload_from(args, subject)
    trace = out_folder(args) / "golden.jsonl"
    workload.save_preview(trace.with_name("inputs.npz"))
    golden = run_golden(subject.design, workload, trace, subject.state, args.seed)
    accuracy = workload.accuracy(golden.winners, subject.design.classes)
    scope = accuracy_scope(workload.test.labels, workload.class_names, subject.design.classes) if accuracy else ""
    lines = [
        f"Trained on {len(workload.train):,} frames and tested {len(workload.test):,}.",
        f"Counters clamped: {golden.saturations:,}",
        *([] if accuracy is None else [f"Accuracy: {accuracy:.2%}{scope}"]),
        f"Trace: {trace}",
    ]
    result = {"frames": len(workload), "accuracy": accuracy, "saturations": golden.saturations, "trace": trace}
    return Outcome(result, "\n".join(lines))
