"""Finds public data in the user's folder or cache, or downloads it. Every download is checked by hash."""

import contextlib
import functools
import os
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import pooch

from robustgraph.errors import InputError
from robustgraph.files import PathLike
from robustgraph.fingerprints import file_sha256, git_blob_id

_HOST = "https://raw.githubusercontent.com"
_TU_HOST = "https://www.chrsmrrs.com"
_OGB_HOST = "https://snap.stanford.edu"
_PRO_GNN = "ChandlerBang/Pro-GNN/90e11956bf8145dc2ff441fc9923bc95b535f289"
# For each of our folders, where its files are published, at a fixed commit.
_SOURCES = {
    "geom-gcn": "graphdml-uiuc-jlu/geom-gcn/f1fc0d14b3b019c562737240d06ec83b07d16a8f/new_data",
    "gnn-benchmark": "shchur/gnn-benchmark/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz",
    "gnn-meta-attack": "danielzuegner/gnn-meta-attack/982d900d05f19f0bd061b8d4988310bd7baa5f91/data",
    "heterophilous-graphs": "yandex-research/heterophilous-graphs/"
    "a431395582e929d88271309716bea4fe24ce6318/data",
    "planetoid": "kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data",
    "pytorch-geometric-signed-directed": "SherylHYX/pytorch_geometric_signed_directed/"
    "ecdf3fcf94b148ae9350c848e7774915495170d9/datasets/telegram",
    "tgbase": "fpour/TGBase/ec3e4c8757d657fff5a8b2d20455a02a71ed993d/data/otc",
    "sfr-gnn": "Xing-Ai1003/Revisiting-Adversarial-Robustness-of-GNNs/"
    "7d819d7d5a97499ed28ea7371bd1db0c4166f30f/ModifiedGraph",
}
_OGB_SHELVES = {"arxiv": "nodeproppred", "products": "nodeproppred", "hiv": "graphproppred/csv_mol_download"}


@functools.cache
def checksums() -> dict[str, str]:
    """Maps every known file to its SHA-256, or to those of several copies of the same data.

    The first is that of the published file. One of 40 digits is the id of a git blob, which stands in where
    the SHA-256 of the published file is not known.
    """
    lines = (
        resources.files("robustgraph.data").joinpath("checksums.txt").read_text(encoding="utf-8").splitlines()
    )
    return dict(line.split(maxsplit=1) for line in lines)


def url(path: str) -> str:
    """Returns where a file is published. For one of OGB's, that is the archive that holds it."""
    folder, name, *_ = path.split("/")
    if folder == "pro-gnn":
        part = "nettack" if "nettack" in name else "splits" if "splits" in name else "meta"
        return f"{_HOST}/{_PRO_GNN}/{part}/{name}"
    if folder == "ogb":
        return f"{_OGB_HOST}/ogb/data/{_OGB_SHELVES[name]}/{name}.zip"
    if folder == "tu":
        return f"{_TU_HOST}/graphkerneldatasets/{name}"
    return f"{_HOST}/{_SOURCES[folder]}/{path.removeprefix(f'{folder}/')}"


def cache_folder() -> Path:
    """Returns the folder that ROBUSTGRAPH_CACHE names, or else the user's cache."""
    return Path(os.environ.get("ROBUSTGRAPH_CACHE") or pooch.os_cache("robustgraph"))


def _users_copy(path: str, data_dir: PathLike | None) -> Path | None:
    if not (folder := data_dir or os.environ.get("ROBUSTGRAPH_DATA")):
        return None
    if not Path(folder).is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    copies = (Path(folder, path + ending) for ending in ("", ".gz"))
    return next(filter(Path.exists, copies), None)


def _is_intact(path: str, file: Path) -> bool:
    known = checksums()[path].split()
    return file_sha256(file) in known or git_blob_id(file) in known


@contextlib.contextmanager
def _downloading(path: str, target: Path, sha256: str | None, by_hand: str) -> Iterator[None]:
    """Downloads `path` to `target`. The block may check it further, and rejects it with a ValueError."""
    registry: Any = {target.name: sha256}  # pooch takes None for a file that it is not to check.
    source: Any = pooch.Pooch(target.parent, "", registry, {target.name: url(path)})
    try:
        target.unlink(missing_ok=True)
        source.fetch(target.name, downloader=pooch.HTTPDownloader(timeout=60))
        yield
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        with contextlib.suppress(OSError):
            target.unlink()
        raise InputError(
            f"Could not download {url(path)} ({_cause(error)}). Fetch it by hand and {by_hand}"
        ) from error


def fetch(path: str, data_dir: PathLike | None = None) -> Path:
    """Returns a verified local copy of `path`. `data_dir`, or ROBUSTGRAPH_DATA, is read but never written."""
    if local := _users_copy(path, data_dir):
        if not _is_intact(path, local):
            raise InputError(f"{local} fails its SHA-256 check. Replace it with {url(path)}")
        return local
    cached = cache_folder() / "data" / path
    if not (cached.is_file() and _is_intact(path, cached)):
        stale = ", whose copy fails its SHA-256 check" if cached.is_file() else ""
        published = checksums()[path].split()[0]
        sha256 = published if len(published) == 64 else None
        with _downloading(path, cached, sha256, f"put it in {cached.parent}{stale}"):
            if sha256 is None and not _is_intact(path, cached):
                raise ValueError(path)
    return cached


def fetch_ogb(name: str, members: Sequence[str], data_dir: PathLike | None = None) -> Path:
    """Returns a folder in OGB's layout that holds `members`. One that the user unpacked is taken as it is.

    OGB publishes no hashes. An archive is downloaded only if we know those of all the members.
    """
    path = f"ogb/{name}"
    folder = _users_copy(path, data_dir) or cache_folder() / "data" / path
    if not (missing := [member for member in members if not (folder / member).is_file()]):
        return folder
    by_hand = f"unpack it in {folder.parent}"
    if _users_copy(path, data_dir) or any(f"{path}/{member}" not in checksums() for member in members):
        raise InputError(f"{folder} lacks {', '.join(missing)}. Fetch {url(path)} and {by_hand}")
    packed = folder.with_suffix(".zip")
    # Nothing reaches `folder` unchecked, since whatever is there is taken as it is.
    with _downloading(path, packed, None, by_hand), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        with zipfile.ZipFile(packed) as archive:
            files = {member: Path(archive.extract(f"{name}/{member}", scratch)) for member in members}
        if not all(_is_intact(f"{path}/{member}", file) for member, file in files.items()):
            raise ValueError(path)
        for member, file in files.items():
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            file.replace(folder / member)
    packed.unlink()
    return folder


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if type(error) is ValueError:
        return "its SHA-256 is wrong"
    return getattr(error, "strerror", None) or type(error).__name__
