"""A run's output folder. It replaces or deletes only the files that a run recorded there as its own.

`run.json` holds the settings of the latest run, and for each file the command that wrote it and its digest.
"""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from robustgraph.errors import InputError
from robustgraph.files import PathLike, write_text
from robustgraph.fingerprints import file_sha256, fingerprint

_RECORD = "run.json"
_FORMAT = "robustgraph run"
_UNLISTED = {
    "audit": ("report.html", "certificates*.csv", "flips/*.csv", "plots/*"),
    "reproduce": ("table.md", "table.tex", "flips/*.csv", "plots/*"),
    "train": ("model.safetensors", "predictions.csv", "embeddings.csv"),
    "predict": ("predictions.csv", "embeddings.csv"),
    "certify": ("certificates.csv", "anchors.safetensors"),
    "attack": ("flips.csv",),
    "tune": ("best.flags",),
}
"""What each command wrote beside a `run.json` that lists no files. These may be replaced, never deleted."""


def file_name(text: str) -> str:
    """Makes text safe as a file's name, and keeps different texts apart, even where names ignore case."""
    safe = re.sub(r"[^a-z0-9_.-]", "_", text.lower())[:100]
    return safe if safe == text else f"{safe}-{fingerprint(text)[:6]}"


class Store:
    """The files and finished cells of one run."""

    def __init__(
        self,
        folder: PathLike,
        run: dict[str, Any],
        files: Sequence[str] = (),
        *,
        own_code: str | None = None,
        inputs: Iterable[PathLike] = (),
        overwrite: bool = False,
    ) -> None:
        """Claims the folder, or refuses it and leaves it as it is.

        Args:
          run: the "command", and all that tells this run from others, as JSON holds it.
          files: the names that the run is sure to write, so that a file in the way is found at once.
          own_code: a fingerprint of the user's code. It is still the same run when only that changes.
          inputs: files that the run reads. It neither replaces nor deletes them, whoever wrote them.
          overwrite: allows the folder to hold another run, whose files are replaced.
        """
        self.folder, self._run = Path(folder), run
        self._inputs = [path for path in map(Path, inputs) if path.exists()]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another `out`.") from error
        earlier = self._earlier()
        owned = {name: entry for name, entry in earlier["files"].items() if (self.folder / name).is_file()}
        differing = [name for name in run if earlier["run"].get(name) != run[name]] if earlier["run"] else []
        if differing and not overwrite and (owned or "command" in differing):
            what = "command" if "command" in differing else ", ".join(differing)
            raise InputError(
                f"{folder} holds the results of a run that differs in {what}. "
                "Choose another `out`, or pass `overwrite=True`."
            )
        for name in files:
            self._check_free(name, owned)
        changed = bool(differing) or earlier["own_code"] != own_code
        # To overwrite a finished run with itself is to ask for everything to be computed again.
        afresh = overwrite and earlier["finished"] and not changed
        self._attempt = earlier["attempt"] + afresh
        for entry in owned.values():
            if (changed or afresh) and entry["command"] == run["command"]:
                entry["outdated"] = True
        state = {"own_code": own_code, "attempt": self._attempt, "finished": False, "files": owned}
        self._save({"format": _FORMAT, "run": run} | state)

    def write(self, name: str, writer: Callable[[Path], None]) -> None:
        """Has `writer` write a file, which it must do atomically."""
        record = self._record()
        self._check_free(name, record["files"])
        # The name is recorded first, or a kill in between would leave a file that looks like the user's.
        self._enter(name, record["files"].get(name, {"command": self._run["command"], "digest": None}))
        writer(self.folder / name)
        self._enter(name, {"command": self._run["command"], "digest": self._digest(name)})

    def load(self, key: str) -> Any:
        """Returns the value of a finished cell, or None if there is none or its file has changed."""
        name = self._cell_file(key)
        entry = self._record()["files"].get(name)
        if entry is None or not self._is_intact(name, entry):
            return None
        if entry.pop("outdated", False):
            self._enter(name, entry)
        return json.loads((self.folder / name).read_bytes())

    def save(self, key: str, value: Any) -> None:
        self.write(self._cell_file(key), lambda path: write_text(path, json.dumps(value)))

    def finish(self) -> None:
        """Deletes what only an earlier run of this command needed, unless it was edited or is an input."""
        record = self._record()
        for name, entry in list(record["files"].items()):
            if entry.get("outdated") and not self._is_input(name):
                if self._is_intact(name, entry):
                    (self.folder / name).unlink()
                del record["files"][name]
        self._save(record | {"finished": True})

    def _cell_file(self, key: str) -> str:
        return f"cells/{fingerprint(key, self._attempt)}.json"

    def _digest(self, name: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return file_sha256(self.folder / name)
        return None

    def _is_intact(self, name: str, entry: dict[str, Any]) -> bool:
        return entry["digest"] is not None and entry["digest"] == self._digest(name)

    def _is_input(self, name: str) -> bool:
        path = self.folder / name
        return path.exists() and any(map(path.samefile, self._inputs))

    def _check_free(self, name: str, owned: dict[str, Any]) -> None:
        path, is_input = self.folder / name, self._is_input(name)
        if is_input or (path.exists() and name not in owned):
            whose = "is an input of this run" if is_input else "no earlier run wrote it"
            raise InputError(f"{path} is in the way, and {whose}. Move it, or choose another `out`.")

    def _read(self) -> Any:
        try:
            return json.loads((self.folder / _RECORD).read_bytes())
        except (OSError, ValueError):
            return None

    def _save(self, record: dict[str, Any]) -> None:
        write_text(self.folder / _RECORD, json.dumps(record, indent=1, sort_keys=True) + "\n")

    def _enter(self, name: str, entry: dict[str, Any]) -> None:
        record = self._record()
        if record["files"].get(name) != entry:
            self._save(record | {"files": record["files"] | {name: entry}})

    def _record(self) -> dict[str, Any]:
        """Checks the claim at every use, since a second run may have started in the folder meanwhile."""
        record = self._read()
        if not isinstance(record, dict) or record.get("run") != self._run:
            raise InputError(f"{self.folder} was removed or taken by another run. Give each its own `out`.")
        return record

    def _earlier(self) -> dict[str, Any]:
        blank = {"run": {}, "own_code": None, "attempt": 0, "finished": False, "files": {}}
        match found := self._read():
            case {"format": "robustgraph run", "run": dict(), "files": dict(files)}:
                return blank | found | {"files": {name: files[name] for name in files if self._holds(name)}}
            case {"command": str(command), "graph": _, "version": "0.1.0"}:
                patterns = ["results.json", "results.csv", *_UNLISTED.get(command, ())]
                names = (
                    path.relative_to(self.folder) for part in patterns for path in self.folder.glob(part)
                )
                files = {name.as_posix(): {"command": command, "digest": None} for name in names}
                return blank | {"run": found, "files": files}
        self._check_free(_RECORD, {})
        return blank

    def _holds(self, name: str) -> bool:
        """A folder may come from someone else, whose `run.json` must not reach outside it."""
        return (self.folder / name).resolve().is_relative_to(self.folder.resolve())
