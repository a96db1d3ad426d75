"""Finds a public data file in the user's folder or cache, or downloads it. Every file is checked by hash."""

import functools
import os
from importlib import resources
from pathlib import Path

import pooch

from robustgraph.errors import InputError
from robustgraph.files import PathLike

_HOST = "https://raw.githubusercontent.com"
_PRO_GNN = "ChandlerBang/Pro-GNN/90e11956bf8145dc2ff441fc9923bc95b535f289"
# For each of our folders, where its files are published, at a fixed commit.
_SOURCES = {
    "gnn-meta-attack": "danielzuegner/gnn-meta-attack/982d900d05f19f0bd061b8d4988310bd7baa5f91/data",
    "planetoid": "kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data",
    "sfr-gnn": "Xing-Ai1003/Revisiting-Adversarial-Robustness-of-GNNs/"
    "7d819d7d5a97499ed28ea7371bd1db0c4166f30f/ModifiedGraph",
}


@functools.cache
def checksums() -> dict[str, str]:
    """Maps every known file, as `folder/name`, to its SHA-256."""
    lines = (
        resources.files("robustgraph.data").joinpath("checksums.txt").read_text(encoding="utf-8").splitlines()
    )
    return dict(line.split() for line in lines)


def url(path: str) -> str:
    folder, name = path.split("/")
    if folder == "pro-gnn":
        part = "nettack" if "nettack" in name else "splits" if "splits" in name else "meta"
        return f"{_HOST}/{_PRO_GNN}/{part}/{name}"
    return f"{_HOST}/{_SOURCES[folder]}/{name}"


def cache_folder() -> Path:
    """Returns the folder that ROBUSTGRAPH_CACHE names, or else the user's cache."""
    return Path(os.environ.get("ROBUSTGRAPH_CACHE") or pooch.os_cache("robustgraph"))


def fetch(path: str, data_dir: PathLike | None = None) -> Path:
    """Returns a verified local copy of `path`. `data_dir`, or ROBUSTGRAPH_DATA, is read but never written."""
    expected = checksums()[path]
    if folder := data_dir or os.environ.get("ROBUSTGRAPH_DATA"):
        if not Path(folder).is_dir():
            raise InputError(f"The data folder {folder} does not exist.")
        if (local := Path(folder, path)).exists():
            if pooch.file_hash(str(local)) != expected:
                raise InputError(f"{local} fails its SHA-256 check. Replace it with {url(path)}")
            return local
    cached = cache_folder() / "data" / path
    try:
        return Path(pooch.retrieve(url(path), expected, fname=cached.name, path=cached.parent))
    except (OSError, ValueError) as error:
        stale = ", whose copy fails its SHA-256 check" if cached.is_file() else ""
        raise InputError(
            f"Could not download {url(path)} ({_cause(error)}). "
            f"Fetch it by hand and put it in {cached.parent}{stale}"
        ) from error


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if "SHA256" in str(error):
        return "its SHA-256 is wrong"
    return getattr(error, "strerror", None) or type(error).__name__
