"""Downloads that are kept only if their checksum matches."""

import hashlib
from pathlib import Path

from xmhash._core.atomic_io import replace_atomically
from xmhash._core.config import is_offline


def get_download_directory() -> Path:
    """Return the directory in the user's cache that receives downloads."""
    import pooch

    return Path(pooch.os_cache("xmhash"))


def matches_checksum(path: Path, checksum: str) -> bool:
    """Check a file against "sha256:…", or against "git:…", its Git blob id."""
    kind, expected = checksum.split(":")
    digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if kind == "git" else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest() == expected


def download_file(url: str, checksum: str, path: Path) -> None:
    """Download `url` to `path`, unless that file exists."""
    import pooch

    if path.exists():
        return
    with replace_atomically(path) as temporary_path:
        try:
            pooch.HTTPDownloader(progressbar=True, timeout=30)(url, str(temporary_path), None)
        except OSError as error:
            raise FileNotFoundError(
                f"could not download {url} ({error}); save it as {path} yourself"
            ) from None
        if not matches_checksum(temporary_path, checksum):
            raise ValueError(f"the download of {url} has the wrong checksum, so it was not kept")


def describe_hub_failure(error: Exception) -> str:
    """Return why the weights of a Hugging Face model could not be downloaded."""
    if is_offline():
        return "they are not in the cache, and XMHASH_OFFLINE forbids the download"
    if isinstance(error, OverflowError):
        return (
            "HF_HUB_ETAG_TIMEOUT or HF_HUB_DOWNLOAD_TIMEOUT is too large; unset it, or use a value such as 60"
        )
    return f"the download failed ({type(error).__name__}: {error}); check the model id and the connection"
