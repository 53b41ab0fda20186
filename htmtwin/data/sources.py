"""Turning `--data` into a data set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from htmtwin.arrays import Bools
from htmtwin.data.dataset import Dataset, hold_out
from htmtwin.data.formats.ahcd import is_ahcd, read_ahcd
from htmtwin.data.formats.array_files import NotHodaLayout, read_mat, read_npz
from htmtwin.data.formats.assembly import LabelledImages, assemble
from htmtwin.data.formats.cdb import read_cdb
from htmtwin.data.formats.folders import is_image, read_class_folders
from htmtwin.data.formats.idx import idx_dimensions, idx_pairs, read_idx_pair
from htmtwin.data.formats.image_tables import is_pixel_table, lists_images, read_image_table
from htmtwin.data.formats.listing import Entry, file_entry, list_folder, list_zip
from htmtwin.data.formats.pixel_rows import holds_only_labels
from htmtwin.data.formats.tables import ENDINGS
from htmtwin.data.formats.transposed import SAMPLE, upright
from htmtwin.errors import InputError, suggestion
from htmtwin.files import cache_folder
from htmtwin.progress import announce

NAMES = ("sample", "mnist", "hoda-digits", "hoda-letters", "ahcd")
LETTER_FILES = "Persian-Character-DB-Training.cdb and Persian-Character-DB-Test.cdb"
MOST_FILES_TRIED = 50
READABLE = "a folder or zip of images with a folder for each class, or a CSV, .npz, IDX, .cdb or .mat file"


def data_folder() -> Path:
    """Where named data sets are kept: HTMTWIN_DATA, or else the user's cache folder."""
    return Path(os.environ.get("HTMTWIN_DATA") or cache_folder()).expanduser()


def load_dataset(source: str | Path = "sample", seed: int = 0) -> Dataset:
    """The data set with this name or at this path. Data in one piece is split, in a way that `seed` decides."""
    return with_test_split(read_dataset(source), seed)


def with_test_split(dataset: Dataset, seed: int, seen: Bools | None = None) -> Dataset:
    """`dataset` with a stratified share of the glyphs not `seen` held out, unless it has both splits already."""
    if not dataset.one_piece or (dataset.train and dataset.test):
        return dataset
    train, test = hold_out(dataset.train or dataset.test, seed, seen=seen)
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


def _read_file(name: str, path: Path) -> list[LabelledImages]:
    entry = file_entry(path)
    if entry.suffix == ".zip":
        return _read_collection(name, list_zip(path))
    if entry.suffix in (".npz", ".cdb", ".mat"):
        return _read_collection(name, [entry])
    beside = [file_entry(file) for file in sorted(path.parent.iterdir()) if file.is_file()]
    if is_ahcd(entry):
        return read_ahcd(beside)
    if idx_dimensions(entry):
        pairs = idx_pairs([entry, *beside])
        return upright([read_idx_pair(next(pair for pair in pairs if entry in pair), beside)], path.name)
    if _is_table(entry) or entry.suffix == ".txt" or is_pixel_table(entry):
        return upright(read_image_table(entry, beside), path.name)
    raise InputError(f"{path} is not data that htmtwin reads; give {READABLE}")


def _is_table(entry: Entry) -> bool:
    return entry.path.name.lower().endswith(ENDINGS)


def _read_collection(name: str, entries: Sequence[Entry]) -> list[LabelledImages]:
    """Read the files of a folder or zip as the first kind of data set that they hold."""

    def having(*suffixes: str) -> list[Entry]:
        return [entry for entry in entries if entry.suffix in suffixes]

    if pairs := idx_pairs([entry for entry in entries if not is_image(entry)]):
        return _read_idx(name, pairs, entries)
    has_images, tables = any(map(is_image, entries)), list(filter(_is_table, entries))
    if having(".cdb"):
        return _read_hoda(name, having(".cdb", ".mat"))
    if any(map(is_ahcd, entries)):
        return read_ahcd(entries)
    if has_images:
        tables = list(filter(lists_images, tables))
        return _read_tables(name, tables, entries) if tables else read_class_folders(name, entries)
    zips = [entry.where for entry in having(".zip") if Path(entry.where).is_file()]
    if having(".mat"):
        try:
            return _read_hoda(name, having(".mat"))
        except NotHodaLayout as error:
            if not (tables or zips or having(".npz")):
                raise
            announce(f"{error}, so it is passed over")
    if tables:
        return _read_tables(name, tables, entries)
    if npz := having(".npz"):
        return [part for entry in _one_data_set(name, npz) for part in read_npz(entry)]
    archives = [list_zip(path) for path in zips[:MOST_FILES_TRIED]]
    if len(archives) > 1:  # AHCD comes with a second zip, of its test images
        archives = [inside for inside in archives if any(map(is_ahcd, inside))]
    if len(archives) == 1:
        return _read_collection(name, archives[0])
    if tables := list(filter(is_pixel_table, entries[:MOST_FILES_TRIED])):
        return _read_tables(name, tables, entries)
    raise InputError(f"{name} holds no data that htmtwin reads; give {READABLE}")


def _read_idx(name: str, pairs: list[list[Entry]], entries: Sequence[Entry]) -> list[LabelledImages]:
    """Beside a training and a test split, Kannada-MNIST has a third set that is in neither."""
    if {"train", "test"} <= {pair[0].split for pair in pairs}:
        for images, *_ in (pair for pair in pairs if not pair[0].split):
            announce(f"{images.where} is of neither split, so it is left out; give that file to read it")
        pairs = [pair for pair in pairs if pair[0].split]
    _one_data_set(name, [pair[0] for pair in pairs if len(pair) == 2])
    return upright([read_idx_pair(pair, entries) for pair in pairs], pairs[0][0].path.name)


def _read_tables(name: str, tables: list[Entry], entries: Sequence[Entry]) -> list[LabelledImages]:
    tables = [table for table in tables if lists_images(table) or not holds_only_labels(table)] or tables
    announce(f"{name}: reading {' and '.join(str(table.path) for table in _one_data_set(name, tables))}")
    return upright([part for table in tables for part in read_image_table(table, entries)], tables[0].path.name)


def _read_hoda(name: str, entries: list[Entry]) -> list[LabelledImages]:
    """HODA's training digits come both as .cdb and as .mat, and its "remaining samples" are in neither split."""
    if any(entry.suffix == ".cdb" and entry.split == "train" for entry in entries):
        entries = [entry for entry in entries if entry.suffix == ".cdb"]
    if len(entries) > 1:
        entries = [entry for entry in entries if not entry.path.name.lower().startswith("remaining")]
    return [read_cdb(entry) if entry.suffix == ".cdb" else read_mat(entry) for entry in _one_data_set(name, entries)]


def _one_data_set(name: str, entries: list[Entry]) -> list[Entry]:
    """`entries`, if there is at most one for each split: a folder of several data sets is never run together."""
    for testing in (False, True):
        paths = {str(entry.path) for entry in entries if (entry.split == "test") == testing}
        if len(paths) > 1:
            raise InputError(f"{name} holds more than one data set ({', '.join(sorted(paths)[:2])}); give one of them")
    return entries
