"""The `htmtwin` command. It imports only the command that was asked for, so that `--help` is quick."""

import argparse
import contextlib
import importlib
import json
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from htmtwin.cli.common import save_result, to_json
from htmtwin.errors import InputError, MissingTool

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_CRASHED, EXIT_INTERRUPTED = 1, 2, 70, 130

COMMANDS = {
    "sim": "simulate the Verilog and compare every stage with the golden model",
    "golden": "run the golden model and write its trace",
    "verilog": "export the Verilog, the resolved design and a port table",
    "diff": "compare two traces, or a trace and a waveform dump",
    "train": "train a model and save it",
    "eval": "score a model on a test split",
    "predict": "read glyphs or words with a model",
    "analog": "simulate the memristive circuits and compare with the golden model",
    "sim-mixed": "simulate the SPICE pooler with the Verilog memory and matcher",
    "variation": "plot errors against each non-ideality of real devices",
    "synth": "place and route for an FPGA",
    "mutate": "plant faults in the netlist and count those that the bench catches",
    "formal": "prove the hardware's properties on small designs",
    "vectors": "export test vectors with a self-checking Verilog bench",
    "words": "export and check the word stage: expected words and a lexicon",
    "bitstream": "build the UART top level for an FPGA board",
    "board": "train and read through a board's UART",
    "reproduce": "run one of the papers' experiments",
    "sweep": "explore a grid of designs",
    "report": "write one HTML page from the runs under a folder",
    "data": "fetch and inspect data sets",
    "bench": "measure speed and memory",
    "doctor": "list each tool, its version and what it enables",
    "setup": "install the simulators",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return _stop("interrupted", argv, EXIT_INTERRUPTED)
    except (InputError, MissingTool) as error:
        return _stop(str(error), argv, EXIT_BAD_INPUT)
    except OSError as error:
        return _stop(f"{error.filename}: {error.strerror}" if error.filename else str(error), argv, EXIT_BAD_INPUT)
    except Exception as error:
        from htmtwin.install import missing_package

        if isinstance(error, ModuleNotFoundError) and (missing := missing_package(error.name or "")):
            return _stop(str(missing), argv, EXIT_BAD_INPUT)
        # Python's own status, 1, would read as a comparison that ran and failed.
        traceback.print_exc()
        return _stop("this is a fault in htmtwin", argv, EXIT_CRASHED)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run(argv: list[str]) -> int:
    args = _parser(argv[0] if argv else "").parse_args(argv)
    with contextlib.ExitStack() as args.cleanup:
        args.folder = None
        with _stdout_to_stderr():
            outcome = args.run(args)
        if args.folder:
            save_result(args, outcome, shlex.join(["htmtwin", *argv]))
    print(to_json(outcome.result) if args.json else outcome.text)
    return 0 if outcome.passed else EXIT_FAILED


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="htmtwin", description=sys.modules["htmtwin"].__doc__)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"htmtwin.cli.{name.replace('-', '_')}")
            module.configure(command)
            command.add_argument("--json", action="store_true", help="print the result as one JSON object")
            command.set_defaults(run=module.run)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"htmtwin {version('htmtwin')}")
        parser.exit()


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever a library or a child process prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _stop(message: str, argv: list[str], status: int) -> int:
    print(f"htmtwin: {message}", file=sys.stderr)
    if "--json" in argv:
        print(json.dumps({"passed": False, "error": message}))
    return status
