"""`htmtwin board`."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.cli.common import Outcome, add_data, add_out, out_folder, positive
from htmtwin.cli.hardware import Subject, add_subject, subject_from, with_history, workload_from
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.board.link import Line
    from htmtwin.data.frames import Workload


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, "digits")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--port", help="the board's serial port, such as /dev/ttyUSB0 or COM3")
    where.add_argument("--simulate", action="store_true", help="talk to the pins of a simulated, fresh board")
    parser.add_argument("--baud", type=positive, metavar="RATE", help="as the bitstream was built (default: 1000000)")
    parser.add_argument("--clear", action="store_true", help="first make the board forget what it has learned")
    add_data(parser)
    parser.add_argument("--epochs", type=positive, metavar="N", help="passes over --train's frames, or over them all")
    parser.add_argument("--read", type=Path, nargs="+", default=[], metavar="IMAGE", help="read these glyphs or pages")
    parser.add_argument("--save-model", type=Path, metavar="FILE", help="save the state read back from the board")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.board.driver import Board
    from htmtwin.board.twin import Twin, epochs_of
    from htmtwin.data.dataset import accuracy_scope
    from htmtwin.data.formats.images import ImageFiles
    from htmtwin.data.formats.listing import file_entry
    from htmtwin.model_file import Model, check_destination

    # Everything that can be wrong with the input is found before the board is touched.
    subject = subject_from(args)
    design, epochs = subject.design, epochs_of(subject.design, args.epochs)
    if args.clear and args.model:
        raise InputError("--model replaces all that the board has learned, so it cannot go with --clear")
    if args.save_model:
        check_destination(args.save_model, design)
    workload = _workload(args, subject)
    names = [*(subject.class_names or (workload.class_names if workload else ()))]
    names += map(str, range(len(names), design.classes))
    ImageFiles.read([file_entry(path) for path in args.read])
    out = out_folder(args)

    board = Board(_line(args, subject, out), design)
    twin = Twin(board, subject.state, clear=args.clear or args.simulate, show_progress=True)
    reader = subject.model or Model(design, {}, tuple(names))
    readings = twin.run(workload, args.read, reader, epochs=epochs, seed=args.seed, read_back=bool(args.save_model))
    found, texts = twin.result, [reading.text for reading in readings]
    tested = len(workload.test) if workload else 0
    source = "from the board's own outputs" + (accuracy_scope(workload.test.labels, names) if workload else "")

    lines = [
        found.verdict,
        *([] if found.passed else [f"  First       {found.comparison.first}"]),
        f"  Frames      {found.trained:,} trained, {tested:,} tested; {board.link.retries:,} packet(s) sent again",
        f"  Compared    {found.values_compared:,} values",
        *([] if found.accuracy is None else [f"  Accuracy    {found.accuracy:.2%}, {source}"]),
        *(f"  {path}: {text}" for path, text in zip(args.read, texts, strict=True)),
    ]
    if args.save_model and found.passed:
        assert found.state is not None
        model = with_history(args, subject, Model(design, found.state, tuple(names)), found.trained > 0)
        lines.append(f"  Model       {model.save(args.save_model)}")
    elif args.save_model:
        lines.append("  Model       no model is saved")
    result = {
        **found.as_dict(),
        "tested": tested,
        "predictions": [{"image": path, "text": text} for path, text in zip(args.read, texts, strict=True)],
        "retries": board.link.retries,
        "out": out,
    }
    return Outcome(result, "\n".join(lines), found.passed)


def _workload(args: argparse.Namespace, subject: Subject) -> "Workload | None":
    """The board is trained only when asked, and tested when asked, after training, or when nothing else is asked."""
    training = bool(args.train) or (args.train is None and args.epochs is not None)
    other_job = args.read or args.save_model or args.clear
    test = 0 if args.test is None and other_job and not training else args.test
    if not training and test == 0:
        return None
    if training and args.train is None and args.model:
        raise InputError("say with --train N how many frames the model is to learn further")
    return workload_from(
        argparse.Namespace(**vars(args) | {"train": args.train if training else 0, "test": test}), subject
    )


def _line(args: argparse.Namespace, subject: Subject, out: Path) -> "Line":
    """The connection, which stays open until the command ends."""
    cleanup: ExitStack = args.cleanup
    if args.simulate:
        from htmtwin.hdl.board.top import export_uart
        from htmtwin.sim.bench.uart import CLOCKS_A_BIT, simulated_line

        return cleanup.enter_context(simulated_line(export_uart(subject.design, CLOCKS_A_BIT, out)))
    from htmtwin.board.serial_line import open_serial
    from htmtwin.hdl.board.wire import DEFAULT_BAUD

    return cleanup.enter_context(open_serial(args.port, args.baud or DEFAULT_BAUD))
