"""Runs the whole path of SFR-GNN's Table 3 where ogbn-arxiv's features are not at hand.

    python benchmarks/generated_arxiv.py --seeds=1 --set=prbcd.steps=10

It packs an archive in OGB's layout from arxiv's real citations, labels and split and from generated features,
serves that on loopback, and has `reproduce --table=sfr-large` download, check, unpack and use it. Flags go to
that command. The accuracies mean nothing, since the features are made from the labels.

ROBUSTGRAPH_DATA must name a folder with `netbenchmark/adj_full.npz`, which is the citations as a SciPy
matrix, and with the labels and the split in `ogb/arxiv`.
"""

import contextlib
import functools
import gzip
import http.server
import io
import os
import shlex
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow
import pyarrow.csv
import scipy.sparse
from absl.flags import FlagValues

from launch import reproduce
from robustgraph import Split
from robustgraph.data import download, ogb
from robustgraph.fingerprints import sha256

WIDTH = 128


def packed(values: np.ndarray) -> bytes:
    columns, text = values.reshape(len(values), -1).T, io.BytesIO()
    table = pyarrow.table({str(number): column for number, column in enumerate(columns)})
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
    return gzip.compress(text.getvalue(), 1, mtime=0)


def members(citations: np.ndarray, classes: np.ndarray, split: Split) -> dict[str, bytes]:
    """Each node's features are its class's centre in heavy noise."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.025, (classes.max() + 1, WIDTH))
    features = np.round(centres[classes] + rng.normal(0, 0.1, (len(classes), WIDTH)), 3)
    tables = {
        "raw/edge.csv.gz": citations,
        "raw/node-feat.csv.gz": features,
        "raw/node-label.csv.gz": classes,
    }
    tables |= zip(ogb.split_members("arxiv"), split, strict=True)
    return {name: packed(values) for name, values in tables.items()}


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextlib.contextmanager
def served(files: Mapping[str, bytes]) -> Iterator[None]:
    """Meanwhile OGB's site is a server on loopback, and the cache is empty, so no real copy is touched."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = folder / "ogb/data/nodeproppred/arxiv.zip"
        archive.parent.mkdir(parents=True)
        with zipfile.ZipFile(archive, "w") as opened:
            for name, content in files.items():
                opened.writestr(f"arxiv/{name}", content)
        handler = functools.partial(_Quiet, directory=str(folder))
        server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(server.shutdown)
        hashes = {f"ogb/arxiv/{name}": sha256(content) for name, content in files.items()}
        places = {"ROBUSTGRAPH_CACHE": str(folder / "cache"), "ROBUSTGRAPH_DATA": "", "no_proxy": "127.0.0.1"}
        stack.enter_context(
            mock.patch.object(download, "_OGB_HOST", f"http://127.0.0.1:{server.server_port}")
        )
        stack.enter_context(mock.patch.dict(download.checksums(), hashes))
        stack.enter_context(mock.patch.dict(os.environ, places))
        yield


def run(files: Mapping[str, bytes], flags: Sequence[str]) -> int:
    """The results name this script as their command, so that nobody takes them for the real table."""
    reproduce.define_flags(values := FlagValues())
    values(["reproduce", "--table=sfr-large", "--datasets=ogbn-arxiv", *flags])
    with served(files):
        results = reproduce.run(values, shlex.join(["python", "benchmarks/generated_arxiv.py", *flags]))
    print(results)
    return results.exit_status


def main() -> None:
    data = Path(os.environ["ROBUSTGRAPH_DATA"])
    citations = np.column_stack(scipy.sparse.load_npz(data / "netbenchmark/adj_full.npz").nonzero())
    classes = ogb.read_member(data / "ogb/arxiv/raw/node-label.csv.gz", np.int64)[:, 0]
    sys.exit(run(members(citations, classes, ogb.read_split(data / "ogb/arxiv", len(classes))), sys.argv[1:]))


if __name__ == "__main__":
    main()
