import numpy as np
import pytest

from htmtwin.data import fetch, load_dataset, read_dataset
from htmtwin.data.sources import data_folder


@pytest.mark.parametrize(
    ("name", "train", "test", "classes"),
    [("mnist", 60_000, 10_000, 10), ("hoda-digits", 60_000, 20_000, 10), ("ahcd", 13_440, 3_360, 28)],
)
def test_the_real_files_match_their_checksums_and_counts(name, train, test, classes):
    files = {
        data_folder() / name / url.rpartition("/")[2]: sha256 for url, sha256 in fetch.PUBLIC_SETS[name].files.items()
    }
    if not all(path.exists() for path in files):
        pytest.skip(f"needs the full {name} data set")
    assert {path: fetch._checksum(path, name) for path in files} == files
    dataset = load_dataset(name)
    assert (len(dataset.train), len(dataset.test), dataset.train.style) == (train, test, "ink")
    assert np.unique(dataset.test.labels).tolist() == list(range(classes))


def test_the_real_test_file_of_hodas_letters():
    path = data_folder() / "hoda-letters" / "Persian-Character-DB-Test.cdb"
    if not path.exists():
        pytest.skip("needs HODA's test letters")
    dataset = read_dataset(path)
    assert (len(dataset.test), len(dataset.class_names), dataset.one_piece) == (17_706, 36, True)
