"""Tells real classes from labels that mean "unknown", that spell one class twice, or that list several."""

import collections
import re
from collections.abc import Sequence

from robustgraph.data.readers.choices import GraphChoices
from robustgraph.data.readers.problems import gather
from robustgraph.data.readers.wording import listed, quoted
from robustgraph.errors import InputError

# What R, pandas, databases, spreadsheets and people write for a missing value.
_MISSING = re.compile(
    r"n/?a|n\.a\.|<na>|nan|null|nil|none|\\n|unknown|unlabell?ed|missing|undefined|\(blank\)|[-–—?.]+|"
    r"#(?:n/a|nv|name\?|[a-z/0]+!)",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"[+−-]?\d+")


def _plain(name: str) -> str:
    """A column with gaps is often saved as floats, which turns -1 into -1.0."""
    return re.sub(r"^([+−-]?\d+)[.,]0{1,2}$", r"\1", name).replace("−", "-")


def _check_missing(origin: str, names: Sequence[str], choices: GraphChoices) -> None:
    suspects = [name for name in names if _MISSING.fullmatch(name) and not (name == "-" and "+" in names)]
    others = {name: _plain(name) for name in names if name not in suspects}
    negative = [name for name, plain in others.items() if _WHOLE.fullmatch(plain) and int(plain) < 0]
    if len(negative) < len(others) and {plain.lstrip("+") for plain in others.values()} != {"-1", "1"}:
        suspects += negative
    if suspects:
        unknown, real = choices.unknown.advice("unknown_label", suspects[:20])
        raise InputError(
            f"{origin} has the label {listed(suspects)}, which may mean that the class is unknown. If so, "
            f"give {unknown}. If every label is a real class, give {real}."
        )


def _check_single(origin: str, names: Sequence[str], choices: GraphChoices) -> None:
    """A label lists several classes if its parts also occur without each other."""
    parts = {
        name: {part.strip(" '\"") for part in re.split(r"[;,|]", name.strip("[](){}"))} - {""}
        for name in names
    }
    alone = {part for found in parts.values() if len(found) == 1 for part in found}
    uses = collections.Counter(part for found in parts.values() for part in found)
    for name, found in parts.items():
        words = set(re.split(r"\s*[ /+&]\s*", name))
        recurring = found & alone or sum(uses[part] > 1 for part in found) > 1
        if (len(found) > 1 and recurring and not re.fullmatch(r"-?\d+,0+", name)) or (
            len(words) > 1 and words <= alone
        ):
            raise InputError(
                f"{origin} has labels such as {quoted(name)}, which list several classes. Several labels a "
                "node are not supported: give each one class. If every label is a class of its own, give "
                f"{choices.unknown.advice('unknown_label', ())[1]}."
            )


def _check_case(origin: str, names: Sequence[str]) -> None:
    spellings = collections.defaultdict(list)
    for name in names:
        spellings[_plain(name).casefold()].append(name)
    if twins := [" and ".join(map(quoted, alike[:4])) for alike in spellings.values() if len(alike) > 1]:
        raise InputError(
            f"{origin} has labels that differ only in letter case or a decimal point: "
            f"{'; '.join(twins[:5])}. Write each class one way, or give `keep_label_case=True` to keep them "
            "apart."
        )


def real_classes(names: Sequence[str], choices: GraphChoices) -> list[str]:
    """Returns `names` without those that the user calls unknown."""
    unknown = set(map(_plain, choices.unknown.names))
    return [name for name in names if _plain(name) not in unknown]


def check_classes(origin: str, names: Sequence[str], choices: GraphChoices) -> None:
    """Stops where `names` may not be the classes that the user means, unless `choices` settle it."""
    gather(
        lambda: choices.unknown.vouches or _check_missing(origin, names, choices),
        lambda: choices.unknown.vouches or _check_single(origin, names, choices),
        lambda: choices.keep_label_case or _check_case(origin, names),
    )
