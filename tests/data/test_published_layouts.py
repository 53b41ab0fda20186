"""Files as their publishers and other programs lay them out."""

import gzip

import numpy as np
import pytest
from data_files import idx_bytes, sample_digits, write_ahcd, write_image_folder, zip_folder
from PIL import Image
from scipy.io import savemat

from htmtwin.data import load_dataset, read_dataset
from htmtwin.data.formats import tables
from htmtwin.data.formats.images import read_image
from htmtwin.data.formats.listing import file_entry
from htmtwin.errors import InputError

IMAGES, LABELS = sample_digits(2)
PIXELS, HOT = IMAGES.reshape(20, -1).astype(int), np.eye(10, dtype=int)[LABELS]
HEADS = [f"pixel{number}" for number in range(784)]


def assert_holds(source, images=IMAGES, names=LABELS, part=None):
    dataset = read_dataset(source)
    split = getattr(dataset, part) if part else dataset.train or dataset.test
    assert [dataset.class_names[label] for label in split.labels] == list(map(str, names))
    assert np.array_equal(split.images, images)


def save(path, table, heads=(), fmt="%d", **options):
    np.savetxt(path, table, fmt, **{"delimiter": ",", "header": ",".join(heads), "comments": ""} | options)
    return path


@pytest.mark.parametrize("name", ["digits.csv.gz", "digits.data", "digits", "digits.TSV.GZ", "optdigits.tra"])
@pytest.mark.parametrize("separator", [",", " "])
def test_a_table_under_any_name_alone_or_in_a_folder(tmp_path, name, separator):
    path = save(tmp_path / "table", np.c_[PIXELS, LABELS], delimiter=separator).rename(tmp_path / name)
    if name.lower().endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "digits.names").write_text("About these digits, 1998\n")
    assert_holds(path)
    assert_holds(tmp_path)


def test_usps_has_pixels_from_minus_one_to_one(tmp_path):
    for part in ("train", "test"):
        save(tmp_path / f"zip.{part}.gz", np.c_[LABELS, PIXELS / 127.5 - 1], fmt="%.4f", delimiter=" ", newline=" \n")
    assert_holds(tmp_path, part="train")
    assert_holds(tmp_path / "zip.test.gz", part="test")


def test_a_gzipped_table_is_held_to_the_limit_and_must_be_whole(tmp_path, monkeypatch):
    path = save(tmp_path / "a.csv.gz", np.c_[LABELS, PIXELS])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="unpacked is past the limit"):
        patch.setattr(tables, "MAX_FILE_BYTES", 20_000)
        read_dataset(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read_dataset(path)


@pytest.mark.parametrize(
    ("table", "heads", "names"),
    [
        (np.c_[PIXELS, HOT], (), LABELS),
        (np.c_[HOT, PIXELS], (), LABELS),
        (np.c_[PIXELS, HOT], [f"V{number}" for number in range(1, 795)], LABELS),
        (np.c_[HOT, PIXELS], [*(f"is_{name}" for name in "ABCDEFGHIJ"), *HEADS], np.array([*"ABCDEFGHIJ"])[LABELS]),
    ],
)
def test_one_hot_labels_in_the_row(tmp_path, table, heads, names):
    assert_holds(save(tmp_path / "a.csv", table, heads), names=names)


def test_a_row_with_two_hot_labels_is_refused(tmp_path):
    table = np.c_[PIXELS, HOT]
    table[0, -1] = 1
    with pytest.raises(InputError, match="one-hot"):
        read_dataset(save(tmp_path / "a.csv", table))


@pytest.mark.parametrize(("labels", "heads"), [(HOT, ()), (LABELS, ()), (np.c_[range(20), LABELS], ("id", "label"))])
def test_labels_in_a_second_file(tmp_path, labels, heads):
    for part, which in (("train", slice(None)), ("test", slice(3))):
        save(tmp_path / f"ARDIS_{part}_2828.csv", PIXELS[which], delimiter=" ")
        save(tmp_path / f"ARDIS_{part}_labels.csv", labels[which], heads, "%.2e")
    assert_holds(tmp_path)
    assert_holds(zip_folder(tmp_path, tmp_path.with_suffix(".zip")))
    assert_holds(tmp_path / "ARDIS_test_2828.csv", IMAGES[:3], LABELS[:3])
    save(tmp_path / "ARDIS_train_labels.csv", labels[:-1], heads)
    with pytest.raises(InputError, match="20 rows"):
        read_dataset(tmp_path)
    (tmp_path / "ARDIS_train_labels.csv").unlink()
    with pytest.raises(InputError, match="has only pixels"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("top", "row", "bottom"),
    [
        (",0\n", "{n},{label}", ""),
        ('"x"\n', '"{m}",{label}', ""),
        ("My labels\n\nid;class\n", "{m};{label}", "Total;90"),
    ],
)
def test_labels_as_pandas_r_and_spreadsheets_save_them(tmp_path, top, row, bottom):
    save(tmp_path / "pixels.csv", PIXELS)
    rows = "".join(row.format(n=n, m=n + 1, label=label) + "\n" for n, label in enumerate(LABELS))
    (tmp_path / "labels.csv").write_text(top + rows + bottom)
    assert_holds(tmp_path)


def test_one_hot_labels_in_an_npz(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, y=HOT.astype(float))
    assert_holds(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "last",
    [
        ["Total", *PIXELS.sum(axis=0) * 100],
        ["Grand total:"],
        ["Average", *PIXELS.mean(axis=0).round()],
        ["Celkem", *PIXELS.sum(axis=0)],
        [LABELS.sum(), *PIXELS.sum(axis=0)],
    ],
)
def test_a_row_that_sums_up_the_others_is_no_class(tmp_path, last):
    path = save(tmp_path / "a.csv", np.c_[LABELS, PIXELS], ["label", *HEADS])
    path.write_text(path.read_text() + ",".join(map(str, last)))
    assert_holds(path)


def test_a_lone_word_among_numbered_labels_is_refused_and_a_class_may_be_named_sum(tmp_path):
    names = LABELS.astype(object)
    for names[6] in ("0 Ergebnis", "NaN"):
        with pytest.raises(InputError, match=f"line 7: '{names[6]}' labels one row"):
            read_dataset(save(tmp_path / "a.csv", np.c_[names, PIXELS], fmt="%s"))
    names[6] = "３"
    assert_holds(save(tmp_path / "a.csv", np.c_[names, PIXELS], ["```csv"], "%s", footer="```", encoding="utf-8"))
    names = np.where(LABELS < 5, "int", "sum")
    assert_holds(save(tmp_path / "a.csv", np.c_[names, PIXELS], fmt="%s"), names=names)


@pytest.mark.parametrize(("names", "encoding"), [(["é", "Größe"], "cp1252"), (["один", "два"], "cp1251")])
def test_a_list_of_files_in_a_windows_code_page_with_a_total(tmp_path, names, encoding):
    write_image_folder(tmp_path, IMAGES[:2], names)
    rows = f"file;label\n{names[0]}/0000.png;{names[0]}\n{names[1]}/0001.png;{names[1]}\nTotal;2\n"
    (tmp_path / "list.csv").write_bytes(rows.encode(encoding))
    assert_holds(tmp_path, IMAGES[:2], names)


@pytest.mark.parametrize(
    ("prefix", "stored", "first"),
    [
        ("emnist-digits-train", True, 0),
        ("train", True, 0),
        ("emnist-fixed-train", False, 0),
        ("emnist-letters-train", True, 10),
    ],
)
def test_emnist_is_turned_upright_by_its_shapes_or_else_by_its_name(tmp_path, prefix, stored, first):
    images, labels = sample_digits(30)
    (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(idx_bytes(images.swapaxes(1, 2) if stored else images))
    (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(idx_bytes(labels + first))
    assert_holds(tmp_path, images, labels + first)


def test_emnists_mapping_names_its_classes_and_its_csv_is_transposed_too(tmp_path):
    (tmp_path / "emnist-letters-test-images-idx3-ubyte").write_bytes(idx_bytes(IMAGES.swapaxes(1, 2)))
    (tmp_path / "emnist-letters-test-labels-idx1-ubyte").write_bytes(idx_bytes(LABELS + 1))
    (tmp_path / "emnist-letters-mapping.txt").write_text("".join(f"{n} {64 + n} {96 + n}\n" for n in range(1, 27)))
    assert_holds(tmp_path / "emnist-letters-test-images-idx3-ubyte", names=[chr(65 + label) for label in LABELS])
    table = np.c_[LABELS + 10, IMAGES.swapaxes(1, 2).reshape(20, -1)]
    assert_holds(save(tmp_path / "emnist-letters-test.csv", table), names=LABELS + 10)


def test_ahcds_zip_beside_the_other_files_of_its_repository(tmp_path):
    images = np.pad(IMAGES, ((0, 0), (2, 2), (2, 2)))
    write_ahcd(tmp_path / "repo" / "Dataset CSV.zip", (images, LABELS), (images[:2], LABELS[:2]))
    savemat(tmp_path / "repo" / "Train+Test Images Matlab.mat", {"TrainData": images})
    zip_folder(write_image_folder(tmp_path / "test", IMAGES[:1], "a"), tmp_path / "repo" / "Test Images.zip")
    assert np.array_equal(load_dataset(tmp_path / "repo").train.images, images)


@pytest.mark.parametrize("order", [1, -1])
def test_a_tiffs_thumbnail_is_no_page(tmp_path, order):
    first, second = [Image.fromarray(IMAGES[0]), Image.fromarray(IMAGES[0]).reduce(4)][::order]
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    assert np.array_equal(read_image(file_entry(tmp_path / "a.tif")), IMAGES[0])


@pytest.mark.parametrize("name", ["fax.tif", "a.png", "a.jpg", "a.bmp"])
@pytest.mark.parametrize(("dpi", "shape"), [((200, 100), (56, 28)), ((100, 200), (28, 56)), ((204, 196), (28, 28))])
def test_pixels_that_are_not_square_are_made_so(tmp_path, name, dpi, shape):
    Image.fromarray(IMAGES[0]).save(tmp_path / name, dpi=dpi)
    assert read_image(file_entry(tmp_path / name)).shape == shape
