import gzip
import io
import struct
import zipfile
from pathlib import PurePosixPath

import numpy as np
import pytest
from data_files import bitmaps, cdb_bytes, idx_bytes, sample_digits, write_ahcd, write_cdb, write_idx_set, write_mat
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from htmtwin.data import load_dataset, read_dataset
from htmtwin.data.formats import array_files
from htmtwin.data.formats.cdb import read_cdb
from htmtwin.data.formats.idx import read_idx
from htmtwin.data.formats.listing import Entry
from htmtwin.errors import InputError

IMAGES, LABELS = sample_digits(2)
BITMAPS = bitmaps(IMAGES)
LAYOUTS = ["digits", "letters"]
fuzz = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def entry(data):
    return Entry(PurePosixPath("file"), "file", len(data), lambda: io.BytesIO(data))


def assert_holds(split, images, labels):
    assert split.labels.tolist() == list(labels)
    assert [image.tolist() for image in split.images] == [image.tolist() for image in images]


@pytest.mark.parametrize("zipped", [True, False])
def test_idx_by_name_folder_and_file(tmp_path, monkeypatch, zipped):
    folder = write_idx_set(tmp_path / "mnist", (IMAGES, LABELS), (IMAGES[:3], LABELS[:3]), zipped)
    monkeypatch.setenv("HTMTWIN_DATA", str(tmp_path))
    for source in ("MNIST", folder):
        assert_holds(load_dataset(source).train, IMAGES, LABELS)
        assert_holds(load_dataset(source).test, IMAGES[:3], LABELS[:3])
    assert_holds(read_dataset(next(folder.glob("t10k-images*"))).test, IMAGES[:3], LABELS[:3])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: 16 + 784 * 3 + 5], "record 4 of 20: the file is truncated"),
        (lambda data: gzip.compress(data, 0)[:2500], "record 4 of 20: the file is truncated"),
        (lambda data: data[:9], "ends inside its header"),
        (lambda data: b"\1" + data[1:], "wrong magic number 01000803"),
        (lambda data: data + b"\0", "more data after record 20"),
        (lambda data: data[:4] + struct.pack(">I", 1_900_000) + data[8:], "past the limit"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "CRC check failed"),
        (lambda data: idx_bytes(IMAGES[:19]), "19 images but 20 labels, so record 20"),
    ],
)
def test_a_broken_idx_file_is_named_with_its_record(tmp_path, damage, message):
    path = write_idx_set(tmp_path, (IMAGES, LABELS), zipped=False) / "train-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"train-images-idx3-ubyte.*{message}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("X_kannada_MNIST_{}-idx3-ubyte.gz", "y_kannada_MNIST_{}-idx1-ubyte.gz"),
        ("{}_bilder.bin", "{}_klassen.bin"),
        ("{}/pixels", "{}/truth.csv"),
    ],
)
def test_idx_files_are_known_by_their_first_bytes(tmp_path, images, labels):
    for split, which in (("train", slice(None)), ("test", slice(3, 8))):
        for name, array in ((images, IMAGES[which]), (labels, LABELS[which])):
            (path := tmp_path / name.format(split)).parent.mkdir(exist_ok=True)
            path.write_bytes(gzip.compress(idx_bytes(array)) if name.endswith(".gz") else idx_bytes(array))
    assert_holds(read_dataset(tmp_path).train, IMAGES, LABELS)
    assert_holds(read_dataset(tmp_path).test, IMAGES[3:8], LABELS[3:8])
    alone = read_dataset(path)
    assert_holds(alone.test or alone.train, IMAGES[3:8], LABELS[3:8])


def test_a_third_idx_set_of_no_split_is_left_out_and_read_when_it_is_named(tmp_path, capsys):
    write_idx_set(tmp_path, (IMAGES, LABELS), (IMAGES[:3], LABELS[:3]))
    (tmp_path / "X_dig_MNIST-idx3-ubyte").write_bytes(idx_bytes(IMAGES[5:]))
    (tmp_path / "y_dig_MNIST-idx1-ubyte").write_bytes(idx_bytes(LABELS[5:]))
    assert_holds(read_dataset(tmp_path).train, IMAGES, LABELS)
    assert "X_dig_MNIST-idx3-ubyte is of neither split" in capsys.readouterr().err
    assert_holds(read_dataset(tmp_path / "X_dig_MNIST-idx3-ubyte").train, IMAGES[5:], LABELS[5:])


def test_idx_images_need_their_labels(tmp_path):
    (write_idx_set(tmp_path, (IMAGES, LABELS)) / "train-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(InputError, match="has no file of labels"):
        load_dataset(tmp_path)


def test_a_cdb_record_worked_out_by_hand():
    header = struct.pack("<HBBBBI", 2005, 1, 1, 0, 0, 1).ljust(1024, b"\0")
    part = read_cdb(entry(header + bytes([0xFF, 7, 3, 2, 6, 0, 1, 2, 0, 1, 1, 1])))
    assert part.labels.tolist() == [7]
    assert part.images[0].tolist() == [[0, 255, 255], [255, 0, 255]]


@pytest.mark.parametrize("layout", [*LAYOUTS, "published letters"])
@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("sized", [False, True])
def test_every_kind_of_cdb_reads_back(tmp_path, layout, grey, sized):
    images = (IMAGES if grey else (IMAGES > 127) * np.uint8(255)) if sized else BITMAPS
    dataset = read_dataset(write_cdb(tmp_path / "a.cdb", images, LABELS, layout, grey=grey, sized=sized))
    assert_holds(dataset.train, images, LABELS)
    assert dataset.class_names[:3] == (("0", "1", "2") if layout == "digits" else ("ا", "ب", "پ"))


@pytest.mark.parametrize(
    ("layout", "start", "fields"), [("digits", 1024, 6), ("letters", 1168, 12), ("published letters", 1168, 12)]
)
def test_a_broken_cdb_file_is_named_with_its_record(layout, start, fields):
    data = cdb_bytes(BITMAPS, LABELS, layout)
    third = len(cdb_bytes(BITMAPS[:2], LABELS[:2], layout))

    def with_byte(position, value):
        return data[:position] + bytes([value]) + data[position + 1 :]

    for damaged, message in [
        (data[: third + 20], "record 3 of 20: the file is truncated"),
        (data[:-2], "record 20 of 20: the file is truncated"),
        (data[:third], "record 3 of 20: the file is truncated"),
        (data[:500], "ends inside its header"),
        (with_byte(start, 0), "record 1 of 20: wrong magic byte"),
        (with_byte(third, 0xFE), "record 3 of 20: wrong magic byte"),
        (with_byte(third + fields, 200), "record 3: a run overshoots row 1"),
        (with_byte(third + fields // 6, 0), "record 3: more records have label 0"),
        (data + b"\xff", "more data after record 20"),
        (b"<html>" * 300, "not a HODA .cdb file"),
    ]:
        with pytest.raises(InputError, match=f"^file.*{message}"):
            read_cdb(entry(damaged))


glyph_lists = st.lists(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), min_size=1, max_size=4)


@fuzz
@given(glyph_lists, st.sampled_from(LAYOUTS), st.data())
def test_fuzzed_cdb_files_are_read_whole_or_refused(glyphs, layout, data):
    whole = cdb_bytes(glyphs, range(len(glyphs)), layout)
    assert [(image > 0).tolist() for image in read_cdb(entry(whole)).images] == [glyph.tolist() for glyph in glyphs]
    positions = st.integers(0, 30) | st.integers(1024, len(whole) - 1)
    with pytest.raises(InputError):
        read_cdb(entry(whole[: data.draw(positions)]))
    for _ in range(10):
        damaged = bytearray(whole)
        damaged[data.draw(positions)] ^= data.draw(st.integers(1, 255))
        try:
            part = read_cdb(entry(bytes(damaged)))
        except InputError:
            continue
        assert [(image > 0).tolist() for image in part.images] == [glyph.tolist() for glyph in glyphs]


@fuzz
@given(arrays(np.uint8, array_shapes(min_dims=3, max_dims=3, max_side=5)), st.booleans(), st.data())
def test_fuzzed_idx_files_are_read_whole_or_refused(images, zipped, data):
    whole = gzip.compress(idx_bytes(images), mtime=0) if zipped else idx_bytes(images)
    assert np.array_equal(read_idx(entry(whole), 3), images)
    with pytest.raises(InputError):
        read_idx(entry(whole[: data.draw(st.integers(0, len(whole) - 1))]), 3)
    for _ in range(10):
        damaged = bytearray(whole)
        damaged[data.draw(st.integers(0, len(whole) - 1))] ^= data.draw(st.integers(1, 255))
        try:
            found = read_idx(entry(bytes(damaged)), 3)
        except InputError:
            continue
        assert np.array_equal(found, images) if zipped else found.shape == images.shape


def test_hoda_digits_in_any_mix_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HTMTWIN_DATA", str(tmp_path))
    folder = tmp_path / "hoda-digits"
    write_cdb(folder / "Test 20000.cdb", BITMAPS[:4], LABELS[:4])
    for add in (
        lambda: write_mat(folder / "Data_hoda_full.mat", BITMAPS, LABELS),
        lambda: write_cdb(folder / "RemainingSamples.cdb", BITMAPS[:7], LABELS[:7]),
        lambda: write_cdb(folder / "Train 60000.cdb", BITMAPS, LABELS),
    ):
        add()
        dataset = load_dataset("hoda-digits")
        assert_holds(dataset.train, BITMAPS, LABELS)
        assert_holds(dataset.test, BITMAPS[:4], LABELS[:4])


def test_broken_mat_files(tmp_path, monkeypatch):
    path = write_mat(tmp_path / "a.mat", BITMAPS, LABELS[:-1])
    with pytest.raises(InputError, match="20 images but 19 labels"):
        load_dataset(path)
    whole = write_mat(path, BITMAPS, LABELS).read_bytes()
    for damaged, message in [
        (whole[:400], "truncated"),
        (whole[:300] + bytes(20) + whole[320:], "cannot be read"),
        (b"text", "not a MATLAB file"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=message):
            load_dataset(path)
    monkeypatch.setattr(array_files, "MAX_FILE_BYTES", 5000)
    with pytest.raises(InputError, match="bytes unpacked is past the limit"):
        load_dataset(write_mat(path, [np.zeros((100, 100), np.uint8)], [0]))


def test_a_mat_file_that_would_crash_scipy(tmp_path):
    path = write_mat(tmp_path / "a.mat", BITMAPS, LABELS, compressed=False)
    assert_holds(read_dataset(path).train, BITMAPS, LABELS)
    whole = path.read_bytes()
    data_type = whole.index(BITMAPS[0].tobytes(order="F")) - 8
    path.write_bytes(whole[:data_type] + b"\0" + whole[data_type + 1 :])
    with pytest.raises(InputError, match="damaged"):
        read_dataset(path)


def test_ahcd_is_transposed_and_counts_labels_from_one(tmp_path):
    images = np.pad(IMAGES, ((0, 0), (2, 2), (2, 2)))
    path = write_ahcd(tmp_path / "ahcd" / "letters.zip", (images, LABELS), (images[:2], [27, 0]))
    for source in (path, path.parent):
        dataset = load_dataset(source)
        assert_holds(dataset.train, images, LABELS)
        assert [dataset.class_names[label] for label in dataset.test.labels] == ["ي", "ا"]
    for test, message in [
        ((images[:2], [0]), "2 images but 1 labels"),
        ((images[:2], [0, 28]), "line 2: expected a label from 1 to 28"),
        (([images[0], IMAGES[0]], [0, 0]), "line 2: the record has 784 values"),
    ]:
        with pytest.raises(InputError, match=f"csvTest.*{message}"):
            load_dataset(write_ahcd(path, (images[:1], [0]), test))


def npz(tmp_path, **changes):
    arrays = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES[:2], "y_test": LABELS[:2]} | changes
    np.savez(tmp_path / "a.npz", **{name: array for name, array in arrays.items() if array is not None})
    return tmp_path / "a.npz"


def test_npz_labels_are_class_indexes_as_they_stand(tmp_path):
    dataset = load_dataset(npz(tmp_path, y_train=np.full(20, 5), y_test=np.array([2, 7])))
    assert dataset.ordered
    assert (set(dataset.train.labels), dataset.test.labels.tolist(), len(dataset.class_names)) == ({5}, [2, 7], 8)


def test_an_empty_split_in_an_npz_stays_empty(tmp_path):
    dataset = load_dataset(npz(tmp_path, x_test=IMAGES[:0], y_test=LABELS[:0]))
    assert_holds(dataset.train, IMAGES, LABELS)
    assert len(dataset.test) == 0


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x.reshape(len(x), -1),
        lambda x: x / 255,
        lambda x: x.astype(np.int64),
        lambda x: x[:, None],
        lambda x: np.stack([x, x, x], axis=-1),
    ],
)
def test_npz_images_in_their_usual_shapes_and_types(tmp_path, stored):
    dataset = load_dataset(npz(tmp_path, x_train=stored(IMAGES), x_test=stored(IMAGES[:2]), y_train=LABELS[:, None]))
    assert_holds(dataset.train, IMAGES, LABELS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": None}, "has x_test but no y_test"),
        ({"y_train": LABELS[:5]}, "20 images but 5 labels"),
        ({"y_test": np.array([0, -1])}, "record 2: label -1"),
        ({"y_test": np.array([0, 0.5])}, "record 2: label 0.5"),
        ({"y_test": np.array([0, 10**12])}, "limit of 1,023"),
        ({"x_train": np.full(IMAGES.shape, np.nan)}, "NaN"),
        ({"x_train": IMAGES.astype(int) - 1}, "0 to 65,535, got -1"),
        ({"x_train": IMAGES[:, 0]}, r"got \(20, 28\)"),
        ({"x_train": np.array([{}], dtype=object)}, "Object arrays"),
    ],
)
def test_bad_npz_files(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"a.npz.*{message}"):
        load_dataset(npz(tmp_path, **changes))


@pytest.mark.parametrize("name", ["a.zip", "a.npz"])
def test_an_archive_that_unpacks_past_the_limit_is_refused_unread(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("a/x_train.npy", b"small")
        archive.infolist()[0].file_size = 3 << 30
    with pytest.raises(InputError, match="3,221,225,472 bytes unpacked is past the limit"):
        load_dataset(tmp_path / name)


def test_missing_data_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("HTMTWIN_DATA", str(tmp_path))
    for name, message in [
        ("mnist", "htmtwin data fetch mnist"),
        ("hoda-letters", "Persian-Character-DB-Training.cdb"),
        ("minst", "did you mean 'mnist'"),
        (tmp_path, "holds no data"),
    ]:
        with pytest.raises(InputError, match=message):
            load_dataset(name)
