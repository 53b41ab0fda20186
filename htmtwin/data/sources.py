"""Turning `--data` into a data set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from htmtwin.data import tables
from htmtwin.data.ahcd import is_ahcd, read_ahcd
from htmtwin.data.array_files import read_mat, read_npz
from htmtwin.data.cdb import read_cdb
from htmtwin.data.dataset import Dataset, hold_out
from htmtwin.data.folders import is_image, read_class_folders
from htmtwin.data.idx import idx_set, read_idx_parts
from htmtwin.data.listing import Entry, file_entry, list_folder, list_zip
from htmtwin.data.parts import Part, assemble, role_of
from htmtwin.data.sheets import files_among, files_on_disk, lists_images, read_sheet
from htmtwin.errors import InputError, suggestion
from htmtwin.files import cache_folder
from htmtwin.progress import announce

SAMPLE = Path(__file__).with_name("mnist-sample.npz")
NAMES = ("sample", "mnist", "hoda-digits", "hoda-letters", "ahcd")
LETTER_FILES = "Persian-Character-DB-Training.cdb and Persian-Character-DB-Test.cdb"
READABLE = "a folder or zip of images with a folder for each class, or a CSV, .npz, IDX, .cdb or .mat file"


def data_folder() -> Path:
    """Where named data sets are kept: HTMTWIN_DATA, or else the user's cache folder."""
    return Path(os.environ.get("HTMTWIN_DATA") or cache_folder()).expanduser()


def load_dataset(source: str | Path = "sample", seed: int = 0) -> Dataset:
    """The data set with this name or at this path. Data in one piece is split, in a way that `seed` decides."""
    return with_test_split(read_dataset(source), seed)


def with_test_split(dataset: Dataset, seed: int) -> Dataset:
    """`dataset` with a stratified share held out, unless it has both splits already."""
    if not dataset.one_piece or (dataset.train and dataset.test):
        return dataset
    train, test = hold_out(dataset.train or dataset.test, seed)
    announce(
        f"{dataset.name} has no {'test' if dataset.train else 'training'} split, so a stratified split was made with "
        f"seed {seed}: {len(train):,} images to train on and {len(test):,} to test on"
    )
    return replace(dataset, train=train, test=test)


def read_dataset(source: str | Path = "sample") -> Dataset:
    """The data as it is stored: where it comes in one piece, one of the splits is empty."""
    name, path = _locate(source)
    parts = _read_collection(name, list_folder(path)) if path.is_dir() else _read_file(name, path)
    return assemble(name, parts, ordered=path.suffix.lower() == ".npz" and path != SAMPLE)


def _locate(source: str | Path) -> tuple[str, Path]:
    name, path = str(source).lower(), Path(source).expanduser()
    if isinstance(source, str) and name == "sample":
        return name, SAMPLE
    if isinstance(source, str) and name in NAMES:
        folder = data_folder() / name
        if folder.is_dir() and list_folder(folder):
            return name, folder
        if not path.exists():
            remedy = f"put {LETTER_FILES} there" if name == "hoda-letters" else f"run 'htmtwin data fetch {name}'"
            raise InputError(f"there is no {name} data in {folder}; {remedy}, or set HTMTWIN_DATA")
    if str(source) and not path.exists() and (data_folder() / path).exists():
        return str(source), data_folder() / path
    if not str(source) or not path.exists():
        raise InputError(f"'{source}' is neither a file, a folder nor a data set's name; {suggestion(name, NAMES)}")
    # The name "sample" means the built-in data to those who are handed the result.
    return f"./{path}" if str(path) in NAMES else str(path), path


def _read_file(name: str, path: Path) -> list[Part]:
    entry = file_entry(path)
    if entry.suffix == ".zip":
        return _read_collection(name, list_zip(path))
    if idx_set(entry) is not None or is_ahcd(entry):
        beside = [file_entry(file) for file in sorted(path.parent.iterdir()) if file.is_file()]
        if is_ahcd(entry):
            return read_ahcd(beside)
        return read_idx_parts([entry, *(other for other in beside if idx_set(other) == idx_set(entry))])
    if entry.suffix in {*tables.SUFFIXES, ".txt"}:
        return read_sheet(entry, files_on_disk(path.parent))
    if entry.suffix in (".npz", ".cdb", ".mat"):
        return _read_collection(name, [entry])
    raise InputError(f"{path} is not data that htmtwin reads; give {READABLE}")


def _read_collection(name: str, entries: Sequence[Entry]) -> list[Part]:
    """Read the files of a folder or zip as the first kind of data set that they hold."""

    def having(*suffixes: str) -> list[Entry]:
        return [entry for entry in entries if entry.suffix in suffixes]

    if idx := [entry for entry in entries if idx_set(entry) is not None]:
        _one_data_set(name, [entry for entry in idx if "images" in entry.path.name.lower()], ignore=".gz")
        return read_idx_parts(idx)
    has_images = any(map(is_image, entries))
    if (hoda := having(".cdb", ".mat")) and (having(".cdb") or not has_images):
        return [read_cdb(entry) if entry.suffix == ".cdb" else read_mat(entry) for entry in _hoda_files(name, hoda)]
    if any(map(is_ahcd, entries)):
        return read_ahcd(entries)
    sheets = having(*tables.SUFFIXES)
    if has_images or sheets:
        if has_images:
            sheets = [sheet for sheet in sheets if lists_images(sheet)]
        if not sheets:
            return read_class_folders(name, entries)
        announce(f"{name}: reading {' and '.join(str(sheet.path) for sheet in _one_data_set(name, sheets))}")
        return [part for sheet in sheets for part in read_sheet(sheet, files_among(entries, sheet))]
    if npz := having(".npz"):
        return [part for entry in _one_data_set(name, npz) for part in read_npz(entry)]
    if len(zips := having(".zip")) == 1 and Path(zips[0].where).is_file():
        return _read_collection(name, list_zip(zips[0].where))
    raise InputError(f"{name} holds no data that htmtwin reads; give {READABLE}")


def _hoda_files(name: str, entries: list[Entry]) -> list[Entry]:
    """HODA's training digits come both as .cdb and as .mat, and its "remaining samples" are in neither split."""
    if any(entry.suffix == ".cdb" and role_of(entry.path.name) == "train" for entry in entries):
        entries = [entry for entry in entries if entry.suffix == ".cdb"]
    if len(entries) > 1:
        entries = [entry for entry in entries if not entry.path.name.lower().startswith("remaining")]
    return _one_data_set(name, entries)


def _one_data_set(name: str, entries: list[Entry], ignore: str = "") -> list[Entry]:
    """`entries`, if there is at most one for each split: a folder of several data sets is never run together."""
    for testing in (False, True):
        paths = {str(e.path).removesuffix(ignore) for e in entries if (role_of(e.path.name) == "test") == testing}
        if len(paths) > 1:
            raise InputError(f"{name} holds more than one data set ({', '.join(sorted(paths)[:2])}); give one of them")
    return entries
