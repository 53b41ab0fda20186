"""The `htmtwin` command. It imports only the command that was asked for, so that `--help` is quick."""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from htmtwin.cli.common import asked_folder, save_result, to_json
from htmtwin.errors import Disagreement, InputError, MissingTool, WorkerLost

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_CRASHED, EXIT_INTERRUPTED = 1, 2, 70, 130

COMMANDS = {
    "sim": "simulate the Verilog and compare every stage with the golden model",
    "golden": "run the golden model and write its trace",
    "verilog": "export the Verilog, the resolved design and a port table",
    "diff": "compare two traces, or a trace and a waveform dump",
    "train": "train a model and save it",
    "eval": "score a model on a test split",
    "predict": "read glyphs or words with a model",
    "stream": "learn a sensor's table or lines of symbols step by step, and flag what is unexpected",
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
    if argv is None:
        _tune_interpreter()
    argv = list(sys.argv[1:] if argv is None else argv)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run_with_its_extras(argv)
    except KeyboardInterrupt:
        return _stop("interrupted", argv, EXIT_INTERRUPTED)
    except (InputError, MissingTool, WorkerLost) as error:
        return _stop(str(error), argv, EXIT_BAD_INPUT)
    except Disagreement as error:
        return _stop(str(error), argv, EXIT_FAILED)
    except OSError as error:
        return _stop(f"{error.filename}: {error.strerror}" if error.filename else str(error), argv, EXIT_BAD_INPUT)
    except MemoryError:
        return _stop("there is not enough memory for this", argv, EXIT_BAD_INPUT)
    except Exception:
        from htmtwin.entry_points import loaded

        # Python's own status, 1, would read as a comparison that ran and failed.
        traceback.print_exc()
        return _stop(f"this is a fault in {' or in '.join(sorted(loaded))}", argv, EXIT_CRASHED)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _tune_interpreter() -> None:
    """For a process that is the command's own.

    Imports and netlists make millions of objects that live to the end. By default, looking for garbage among them, and
    once more on exit, takes a third of a short command.
    """
    gc.set_threshold(100_000, 30)
    atexit.register(gc.freeze)
    # A thread that comes back from a compiled loop waits this long for a busy one to give way. The default is 5 ms.
    sys.setswitchinterval(1e-4)
    # OpenBLAS's idle threads spin for 2 to the power of this many cycles, on cores that ours need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def _run_with_its_extras(argv: list[str]) -> int:
    """In the Makefile's environment, a command that lacks an extra installs it and starts again."""
    tried = set()
    while True:
        try:
            return _run(argv)
        except (ModuleNotFoundError, MissingTool) as error:
            from htmtwin.install import MissingExtra, install_extras, missing_package, pins

            missing = missing_package(error.name or "") if isinstance(error, ModuleNotFoundError) else error
            if not isinstance(missing, MissingExtra):
                raise
            if missing.extra in tried or not pins():
                raise missing from None
        tried.add(missing.extra)
        with _stdout_to_stderr():
            install_extras([missing.extra])


def _run(argv: list[str]) -> int:
    chosen = argv[0] if argv else ""
    try:
        args = _parser(chosen).parse_args(argv)
    except SystemExit as stop:
        if stop.code:
            with contextlib.suppress(SystemExit), contextlib.redirect_stderr(io.StringIO()):
                _withdraw_verdict(_parser(chosen, _LenientParser).parse_known_args(argv)[0])
        raise
    args.argv = argv
    _withdraw_verdict(args)
    with contextlib.ExitStack() as args.cleanup:
        args.folder = None
        with _stdout_to_stderr():
            outcome = args.run(args)
        if args.folder:
            save_result(args, outcome, shlex.join(["htmtwin", *argv]))
    _print(to_json(outcome.result) if args.json else outcome.text)
    return 0 if outcome.passed else EXIT_FAILED


def _withdraw_verdict(args: argparse.Namespace) -> None:
    """An earlier run's PASS must not outlive a run that stops, however early."""
    if "folder_name" in args:
        from htmtwin.run_folder import withdraw_verdict

        withdraw_verdict(asked_folder(args))


class _LenientParser(argparse.ArgumentParser):
    """Takes any value, to find the output folder of a command line that was refused."""

    def add_argument(self, *names: Any, **settings: Any) -> argparse.Action:
        strict = ("type", "choices", "required")
        return super().add_argument(*names, **{key: value for key, value in settings.items() if key not in strict})


def _parser(chosen: str, kind: type[argparse.ArgumentParser] = argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser = kind(prog="htmtwin", description=sys.modules["htmtwin"].__doc__)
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


def _print(text: str) -> None:
    """Print now. Left to Python's exit, a full disk would change the exit status."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "standard output") from error


def _stop(message: str, argv: list[str], status: int) -> int:
    with contextlib.suppress(OSError):
        print(f"htmtwin: {message}", file=sys.stderr)
    if "--json" in argv:
        with contextlib.suppress(OSError):
            _print(json.dumps({"passed": False, "error": message}))
    return status
