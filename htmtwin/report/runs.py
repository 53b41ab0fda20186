"""Finding the runs under a folder, and how each of them ended."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, StrictBool, ValidationError

from htmtwin.report.upgrade import upgraded
from htmtwin.run_folder import LOCK, RESULT

RESULT_VERSION = 1
MAX_RESULT_BYTES = 64 << 20
# What a run writes first. A copy of its folder often lacks the lock, which is a hidden file.
FIRST_FILES = {LOCK, "inputs.npz"}
CASE = "case.json"  # marks the folder of a run's failing case, which is no run itself

# The worst first. A run that is `done` compared nothing.
Status = Literal["failed", "unreadable", "unfinished", "passed", "done"]


class Provenance(BaseModel):
    """The `run` key of result.json."""

    version: int
    command: str
    command_line: str
    design: dict[str, Any] | None
    seed: int | None
    versions: dict[str, str]
    passed: StrictBool = True
    design_name: str | None = None


@dataclass(frozen=True)
class Run:
    """One output folder. `problem` says what is wrong, where the result itself does not."""

    folder: Path
    name: str
    status: Status
    problem: str | None = None
    result: dict[str, Any] = field(default_factory=dict)
    provenance: Provenance | None = None
    backend: str | None = None  # that of its checks, if it has any

    @property
    def command(self) -> str:
        return self.provenance.command if self.provenance else ""


def find_runs(root: Path) -> list[Run]:
    """Every run at or under `root`, in name order. Hidden folders are left out."""
    return sorted(_walk(root), key=lambda run: run.name)


def _walk(root: Path) -> Iterator[Run]:
    def name(folder: Path) -> str:
        return root.resolve().name if folder == root else folder.relative_to(root).as_posix()

    errors: list[OSError] = []
    seen: set[Path] = set()
    for path, folders, files in os.walk(root, onerror=errors.append, followlinks=True):
        folder = Path(path)
        repeated = folder.resolve() in seen
        seen.add(folder.resolve())
        folders[:] = [] if repeated else sorted(each for each in folders if not each.startswith("."))
        if repeated:
            continue
        if RESULT in files:
            yield _read(folder, name(folder))
        elif FIRST_FILES.intersection(files) and CASE not in files:
            problem = "It left no result: it was interrupted, stopped at an error, or is still running."
            yield Run(folder, name(folder), "unfinished", problem)
    for error in errors:
        yield Run(Path(error.filename), name(Path(error.filename)), "unreadable", error.strerror)


def _read(folder: Path, name: str) -> Run:
    try:
        if (folder / RESULT).stat().st_size > MAX_RESULT_BYTES:
            raise ValueError(f"it is past the limit of {MAX_RESULT_BYTES >> 20} MB")
        result = json.loads((folder / RESULT).read_bytes())
        if not isinstance(result, dict) or not isinstance(result.get("run"), dict):
            raise ValueError("htmtwin did not write it")
        if (version := result["run"].get("version")) != RESULT_VERSION:
            raise ValueError(f"this release reads result version {RESULT_VERSION}, got {version!r}")
        provenance = Provenance.model_validate(result.pop("run"))
        result = upgraded(provenance.command, result)
        backend = next((check["backend"] for check in stored_checks(result).values()), None)
        return Run(folder, name, *_status(provenance, result), result, provenance, backend)
    except ValidationError as error:
        reason = f"its run.{error.errors()[0]['loc'][0]} is missing or wrong"
    except (OSError, ValueError, RecursionError) as error:
        reason = str(error)
    except (LookupError, TypeError, AttributeError) as error:
        reason = f"it is not as htmtwin writes it ({error!r})"
    return Run(folder, name, "unreadable", f"{RESULT} cannot be read: {reason}.")


def stored_checks(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each `CheckResult` in a result: the result itself under '', or its `checks` by their names."""
    checks = {"": result} if "backend" in result else result.get("checks")
    return {name: each for name, each in checks.items() if "backend" in each} if isinstance(checks, dict) else {}


def _status(provenance: Provenance, result: dict[str, Any]) -> tuple[Status, str | None]:
    passed = result.get("passed")
    if not isinstance(passed, bool) and (passed is not None or "backend" in result):
        raise ValueError("'passed' must be true or false")
    if passed is False or not provenance.passed or (provenance.command == "sweep" and result.get("failed")):
        return "failed", None
    if passed and (result.get("mismatches") or result.get("values_compared") == 0):
        return "failed", "It says that it passed, but it counts mismatches or compared nothing."
    # A benchmark that meets its goals shows nothing about agreement.
    return "passed" if passed and provenance.command != "bench" else "done", None
