import functools
import gzip
import hashlib
import http.server
import threading

import pytest
from data_files import sample_digits, write_idx_set

from htmtwin.data import fetch, load_dataset

IMAGES, LABELS = sample_digits(1)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A small MNIST on loopback, as the only data set there is to fetch: (its folder, the address, the requests)."""
    folder = write_idx_set(tmp_path / "served" / "mnist", (IMAGES, LABELS), (IMAGES[:2], LABELS[:2]))
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        files = {
            f"{address}/mnist/{path.name}": hashlib.sha256(gzip.decompress(path.read_bytes())).hexdigest()
            for path in sorted(folder.iterdir())
        }
        monkeypatch.setattr(fetch, "PUBLIC_SETS", {"mnist": fetch.PublicSet(fetch.PUBLIC_SETS["mnist"].terms, files)})
        monkeypatch.setenv("HTMTWIN_DATA", str(tmp_path / "my data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, address, requests
        server.shutdown()


def test_fetch_states_the_terms_and_downloads_each_file_once(served, htmtwin):
    first = htmtwin("data", "fetch", "mnist", "--json")
    assert first.status == 0
    assert "Creative Commons" in first.err
    assert first.json["fetched"][0]["name"] == "mnist"
    assert (load_dataset("mnist").train.images == IMAGES).all()
    assert htmtwin("data", "fetch").status == 0
    assert len(served[2]) == 4


def test_a_mirror_replaces_the_address(served, htmtwin):
    folder, address, _ = served
    (folder.parent / "copy").mkdir()
    folder.rename(folder.parent / "copy" / "mnist")
    assert htmtwin("data", "fetch", "mnist", "--mirror", f"{address}/copy/").status == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(gzip.compress(b"other")), "wrong checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "checksum"),
        (lambda path: path.unlink(), "404"),
    ],
)
def test_a_bad_download_leaves_nothing(served, htmtwin, tmp_path, damage, message):
    damage(served[0] / "t10k-images-idx3-ubyte.gz")
    finished = htmtwin("data", "fetch", "mnist")
    assert finished.status == 2
    assert message in finished.err
    assert list((tmp_path / "my data" / "mnist").iterdir()) == []


def test_a_users_own_file_is_not_overwritten(served, htmtwin, tmp_path):
    own = write_idx_set(tmp_path / "my data" / "mnist", (IMAGES[:3], LABELS[:3])) / "train-images-idx3-ubyte.gz"
    before = own.read_bytes()
    assert "move it away" in htmtwin("data", "fetch", "mnist").err
    assert own.read_bytes() == before


def test_what_cannot_be_fetched(served, htmtwin):
    assert "did you mean 'mnist'" in htmtwin("data", "fetch", "minst").err
    assert "Persian-Character-DB-Test.cdb" in htmtwin("data", "fetch", "hoda-letters").err
    assert served[2] == []
