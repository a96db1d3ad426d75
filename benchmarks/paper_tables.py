"""Runs the papers' tables in parts, the most telling for their cost first.

    python benchmarks/paper_tables.py FOLDER [PART ...]

Each part leaves a record, FOLDER/PART.json, which `scripts/results_pages.py keep` stores. Several copies of
this script may share the folder, and each takes the next part that none has begun. To run a part again,
delete its log there.
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PARTS = Path(__file__).with_suffix(".txt")


def parts() -> dict[str, list[str]]:
    """Maps each part's name to the arguments of the Python that runs it."""
    lines = (shlex.split(line, comments=True) for line in PARTS.read_text("utf-8").splitlines())
    return {
        name: words if words[0].endswith(".py") else ["-m", "launch", "reproduce", *words]
        for name, *words in filter(None, lines)
    }


def main(folder: Path, chosen: list[str]) -> None:
    known = parts()
    if unknown := set(chosen) - set(known):
        sys.exit(f"{PARTS.name} has no part {min(unknown)}.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in chosen or known:
        try:
            log = (folder / f"{name}.log").open("x")
        except FileExistsError:
            continue
        with log, tempfile.TemporaryDirectory() as out:
            command = [sys.executable, *known[name], f"--out={out}", f"--record={folder / name}.json"]
            started = time.monotonic()
            status = subprocess.run(command, stdout=log, stderr=log, check=False).returncode
        print(f"{name}: status {status} after {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
