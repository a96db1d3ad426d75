"""What may be read from a page that is passed on: no id, single label, category or absolute path.

What is not known to be harmless is withheld, so a new flag, section or note is private until it is listed.
A note must show the user's text in quotes, as `repr` does.
"""

import re
import shlex
from typing import Any

from robustgraph.notes import from_json, to_json
from robustgraph.report.scores import Row
from robustgraph.report.tables import Content

WITHHELD = "…"
_SECTIONS = {
    *("command", "rows", "dataset", "rauc", "trials", "own_methods", "gate"),
    *("versions", "device", "date", "code"),
}
_ABOUT_SINGLE_NODES = {"targets", "protected", "controlled"}
_HARMLESS = {
    *(
        "dataset",
        "edges",
        "nodes",
        "graphs",
        "flips",
        "model",
        "max_queries",
        "plugin",
        "data_dir",
        "out",
        "encoding",
        "split_seed",
    ),
    *("source_column", "target_column", "id_column", "label_column", "ignore_columns", "weight"),
    *("inject", "inject_degree", "inject_range", "mutable", "feature_radius", "feature_budget"),
    *("goal", "own_budget", "max_degree", "keep_connected"),
    *("injected", "feature_edits", "featureless"),
    *("graph_column", "edge_features"),
    *("directed", "inserted_weight", "split_index", "require", "baseline", "tolerance"),
    *("method", "methods", "attack", "published", "set", "seed", "seeds", "floor", "hosts", "host"),
    *("rate", "rates", "budget", "budgets", "beta", "samples", "alpha", "rule", "metric", "positive"),
    *(
        "mode",
        "num_targets",
        "node_budget",
        "degree_share",
        "changes",
        "knows_test_labels",
        "inductive",
        "loss",
    ),
}
"""The arguments whose values hold nothing from inside the user's tables."""

_ROOT = r"(?<![^\s=(\[,:;'\"`])(?:(?:~[\w.-]*|[A-Za-z]:)[/\\]|[/\\](?=\S))"
# A folder's name can hold spaces, so this reaches to the last separator in the text.
_FOLDERS = re.compile(rf"{_ROOT}(?:.*[/\\](?=[^/\\]))?", re.DOTALL)
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_USERS_TEXT = re.compile(rf"`(?P<argument>\w+)=(?:{_QUOTED}|[^`])*`|{_QUOTED}(?:, {_QUOTED})*", re.DOTALL)
_FLAG = re.compile(r"(--?(\w+))(?:=(.*))?", re.DOTALL)


def shareable(content: Content) -> Content:
    """Returns the part of an audit's results from which `report.html` is made."""
    settings = content["settings"]
    scenario = {name: _argument(name, value) for name, value in settings.get("scenario", {}).items()}
    # Whoever knows the few targets of an audit could read their labels from a count by class.
    few = {"classes": []} if any(row["targeted"] for row in content["rows"]) else {}
    return {name: section for name, section in content.items() if name in _SECTIONS} | {
        "dataset": content["dataset"] | {"name": _without_folders(content["dataset"]["name"])},
        "command_line": content["command_line"] and _command(content["command_line"]),
        **to_json(note.reworded(_note(note)) for note in from_json(content)),
        "attacks": [_attack(entry) for entry in content.get("attacks", [])],
        "suffering": [entry | few for entry in content.get("suffering", [])],
        "exposure": [entry | few for entry in content.get("exposure", [])],
        "certificates": [
            entry | {"by_class": {}} if few else entry for entry in content.get("certificates", [])
        ],
        "settings": settings | {"scenario": scenario},
    }


def _without_folders(text: str) -> str:
    return _FOLDERS.sub("", text)


def _note(text: str) -> str:
    def blank(found: re.Match[str]) -> str:
        if (name := found["argument"]) is None:
            return WITHHELD
        return found[0] if name in _HARMLESS else f"`{name}={WITHHELD}`"

    return _without_folders(_USERS_TEXT.sub(blank, text))


def _argument(name: str, value: Any) -> Any:
    return value if name in _HARMLESS or not value else ...


def _attack(entry: Row) -> Row:
    """A targeted attack's flips are at its few targets, so the classes that they join tell their labels."""
    return entry | {"busiest_nodes": []} | ({"class_pairs": []} if entry["targeted"] else {})


def _command(line: str) -> str:
    """Both `--name=value` and `--name value` give a flag its value."""

    def shown(name: str, value: str) -> str:
        return shlex.quote(_without_folders(value)) if name in _HARMLESS or not value else WITHHELD

    program, command, *arguments = shlex.split(line)
    words, waiting = [program, command], ""
    for argument in arguments:
        flag = _FLAG.fullmatch(argument)
        is_value = waiting in _ABOUT_SINGLE_NODES or (waiting and not argument.startswith("--"))
        if flag is None or is_value:
            words.append(shown(waiting, argument))
            waiting = ""
        else:
            words.append(flag[1] if flag[3] is None else f"{flag[1]}={shown(flag[2], flag[3])}")
            waiting = flag[2] if flag[3] is None else ""
    return " ".join(words)
