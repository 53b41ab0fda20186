"""Images sorted into a folder for each class, perhaps under train and test folders."""

from collections.abc import Sequence

import numpy as np

from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.data.formats.images import SUFFIXES, UNSUPPORTED_SUFFIXES, ImageFiles
from htmtwin.data.formats.listing import Entry, SplitName, split_named
from htmtwin.errors import InputError
from htmtwin.progress import announce

VALIDATION_NAMES = {"val", "valid", "validation"}


def is_image(entry: Entry) -> bool:
    """Whether a file is meant as an image. One in a format that cannot be read is an error, not a stray file."""
    return entry.suffix in SUFFIXES or entry.suffix in UNSUPPORTED_SUFFIXES


def read_class_folders(name: str, entries: Sequence[Entry]) -> list[LabelledImages]:
    """The images among `entries`, each labelled with the name of its class's folder."""
    images = [entry for entry in entries if is_image(entry)]
    folders = [entry.path.parent.parts for entry in images]
    # A zip usually wraps everything in one more folder.
    while all(len(folder) > 1 and folder[0] == folders[0][0] for folder in folders):
        folders = [folder[1:] for folder in folders]
    tops = {folder[0] for folder in folders if folder}
    split_of = splits_named(tops) if any(len(folder) > 1 for folder in folders) else {}
    found: dict[SplitName | None, dict[Entry, str]] = {}
    for entry, folder in zip(images, folders, strict=True):
        if split_of and folder and folder[0] not in split_of:
            raise InputError(f"{entry.where} is in neither the train nor the test folder")
        if len(folder) < 1 + bool(split_of):
            raise InputError(
                f"{entry.where} is not in a class's folder; put each class's images in a folder named after it, "
                "or list the files and their labels in a CSV file"
            )
        found.setdefault(split_of.get(folder[0]), {})[entry] = folder[bool(split_of)]
    if others := [entry for entry in entries if not is_image(entry) and len(entry.path.parts) > 1]:
        announce(f"{name}: left out {len(others):,} file(s) that are not images, such as {others[0].path}")
    return [
        LabelledImages(name, ImageFiles.read(list(labels)), np.array(list(labels.values())), split)
        for split, labels in found.items()
    ]


def splits_named(names: set[str]) -> dict[str, SplitName]:
    """The split for each name that gives one. Validation data is tested on only where there is no test data."""
    split_of = {name: split for name in names if (split := split_named(name))}
    spare: SplitName = "train" if "test" in split_of.values() else "test"
    return split_of | {name: spare for name in names if split_of and name.lower() in VALIDATION_NAMES}
