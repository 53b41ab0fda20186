"""Downloading the public data sets."""

import gzip
import hashlib
import textwrap
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from htmtwin.data.limits import MAX_FILE_BYTES, decoding
from htmtwin.data.sources import LETTER_FILES, data_folder
from htmtwin.errors import InputError, suggestion
from htmtwin.files import replacing
from htmtwin.progress import announce

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PublicSet:
    """A data set's credit and terms of use, and the SHA-256 of each file by its address.

    That of a gzipped file is of its contents, since mirrors recompress.
    """

    terms: str
    files: dict[str, str]


_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_GITHUB = "https://raw.githubusercontent.com"

PUBLIC_SETS = {
    "mnist": PublicSet(
        "MNIST is by LeCun, Cortes and Burges, derived from NIST's data. "
        "Terms of use: Creative Commons Attribution-Share Alike 3.0.",
        {
            f"{_MNIST}/train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            f"{_MNIST}/train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            f"{_MNIST}/t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            f"{_MNIST}/t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        },
    ),
    "hoda-digits": PublicSet(
        "The HODA digits are by Khosravi and Kabir (2007). Terms of use: research and non-commercial use only.",
        {
            f"{_GITHUB}/Alireza-Akhavan/class.vision/3d3f852025b41bfecbb79efaeeaeacc3e22ce83c/dataset"
            "/Data_hoda_full.mat": "39629eb751892b39fc5d1e987b472d441e4dffcbe8218931b73f466d8b2f3ce2",
            f"{_GITHUB}/amir-saniyan/HodaDatasetReader/a12d639fa9e768a2616f047ba9bc36d0758871ec/DigitDB"
            "/Test 20000.cdb": "f947c38071c886677ec212fe5000863fafae0b4ed349d97d51c33abe3c8e2b07",
        },
    ),
    "ahcd": PublicSet(
        "The Arabic Handwritten Characters Dataset is by El-Sawy, Loey and El-Bakry (2017). Terms of use: its "
        "repository, mloey/Arabic-Handwritten-Characters-Dataset on GitHub, states no licence; cite their paper, "
        "and ask them before passing the data on or using it commercially.",
        {
            f"{_GITHUB}/mloey/Arabic-Handwritten-Characters-Dataset/6d6e49b080f5cfd65eb3f4c4e19bb92b873bec6c"
            "/Arabic Handwritten Characters Dataset CSV.zip": (
                "3dcf2ed8f57a5914078929a53a6302aeb1b065ffec5f0dd92b3b463a121d0161"
            ),
        },
    ),
}


def fetch(name: str, mirror: str | None = None) -> Path:
    """Download a data set's missing files to where `load_dataset(name)` looks, from `mirror`/NAME/ if that is given."""
    folder = data_folder() / name
    if name == "hoda-letters":
        raise InputError(f"the HODA letters have no download here; put {LETTER_FILES} in {folder}")
    if name not in PUBLIC_SETS:
        raise InputError(f"there is no data set '{name}' to fetch; {suggestion(name, PUBLIC_SETS)}")
    announce(textwrap.fill(PUBLIC_SETS[name].terms, 100))
    for address, sha256 in PUBLIC_SETS[name].files.items():
        base, _, file = address.rpartition("/")
        if not (path := folder / file).exists():
            base = f"{mirror.rstrip('/')}/{name}" if mirror else base
            _download(f"{base}/{quote(file)}", path, sha256)
        elif _checksum(path, str(path)) != sha256:
            raise InputError(f"{path} has the wrong checksum; move it away and fetch again")
    return folder


def _download(url: str, path: Path, sha256: str) -> None:
    import pooch

    announce(f"Downloading {url}")
    with replacing(path) as partial:
        try:
            pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS, chunk_size=1 << 16)(url, str(partial), None)
        except OSError as error:
            raise InputError(f"could not download {url}: {error}") from error
        if (found := _checksum(partial, url)) != sha256:
            raise InputError(f"{url} has the wrong checksum (SHA-256 {found}, expected {sha256}), so it was not kept")


def _checksum(path: Path, where: str) -> str:
    with (
        decoding(where, "the expected file, so its checksum is wrong"),
        (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file,
    ):
        return hashlib.sha256(file.read(MAX_FILE_BYTES >> 3)).hexdigest()
