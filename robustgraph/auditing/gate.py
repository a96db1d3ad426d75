"""The gate: requirements on an audit's figures, and a baseline that they may not fall behind."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

from robustgraph import registry
from robustgraph.errors import InputError, counted
from robustgraph.report import scores, tables, wording
from robustgraph.report.scores import Row
from robustgraph.report.tables import Content

USUAL_TOLERANCE = 0.02
REFUSED, MISSED = 2, 3
"""The exit statuses."""
_ROUNDING = 1e-9
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?%?"
_REQUIREMENT = re.compile(rf"([\w-]+)([<>]=)({_NUMBER})(?:@(?:(\d*)(flip|node|edit|each)s?|({_NUMBER})))?")
_UNITS = {"flip": "flip", "node": "new node", "edit": "feature edit"}
"""What follows the @ of a requirement, and what the budget of its rows counts."""
_FIGURES = re.compile(r"rauc|certified(_at_\d+)?|proved_\w+|no_edge_accuracy")
"""The fields of a row that can be required, beside the metrics. Only some methods have them."""


class Check(NamedTuple):
    """What came of one requirement, or of the baseline. "refused" means that it could not be applied."""

    rule: str
    outcome: Literal["passed", "missed", "refused"]
    reason: str


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _percent(share: float) -> str:
    """Has more digits than a table, so that a narrow miss does not read as a tie."""
    return f"{round(100 * share, 2):g}%"


def _where(row: Row) -> str:
    return (
        f"under {row['attack']} by {row['mode']} {wording.graph(row)}"
        if row["budget"]
        else "on the clean graph"
    )


def _others(count: int) -> str:
    return f" So {'does' if count == 1 else 'do'} {counted(count, 'other row')}." if count else ""


class Requirement(NamedTuple):
    """A limit on one figure of every method, in every mode, at one budget or at all."""

    text: str
    figure: str
    sign: int
    """1 for a least value, and -1 for a greatest."""
    value: float
    rate: float | None
    budget: int | None
    unit: str | None = None
    """One of `_UNITS`, or "each" for the controlled nodes' own budget. Alone, it means all such budgets."""

    @classmethod
    def parse(cls, given: str) -> Self:
        text = "".join(str(given).split())
        if not (found := _REQUIREMENT.fullmatch(text.lower())):
            raise InputError(
                f"`require` takes METRIC>=VALUE@RATE, such as 'accuracy>=0.7@0.05'; got {given!r}. "
                "In a shell it needs quotes, because of the >."
            )
        figure, relation, value, budget, unit, rate = found.groups()
        if _share(value) > 1:
            raise InputError(
                f"The figures of `require` are shares from 0 to 1, such as 0.7 or 70%; got {text!r}."
            )
        sign = 1 if relation == ">=" else -1
        where = _share(rate) if rate else None, int(budget) if budget else None
        return cls(text, figure, sign, _share(value), *where, unit)

    def covers(self, level: Row) -> bool:
        if self.rate is not None:
            return math.isclose(level["rate"], self.rate)
        if self.unit == "each":
            return "own_budget" in level and self.budget in (None, level["own_budget"])
        counts = self.unit is None or tables.unit(level) == _UNITS[self.unit]
        return counts and self.budget in (None, level["budget"])

    def unmatched(self, levels: Sequence[Row]) -> str | None:
        """Says so if the audit has no such budget."""
        if any(map(self.covers, levels)):
            return None
        named = dict.fromkeys(map(_named, levels))
        return f"The requirement {self.text} names no row. This audit has {', '.join(named)}."

    def check(self, rows: Sequence[Row]) -> Check:
        if reason := self.unmatched(rows):
            return Check(self.text, "refused", reason)
        stem = scores.stem(self.figure)
        field, rows = stem if _FIGURES.fullmatch(stem) else f"{stem}_mean", list(filter(self.covers, rows))
        if not any(field in row for row in rows):
            known = {name.removesuffix("_mean"): 0 for row in rows for name in row if _is_figure(name)}
            reason = f"The requirement {self.text} names no row. The figures there are {', '.join(known)}."
            return Check(self.text, "refused", reason)

        def room(row: Row) -> float:
            """A figure that is missing, or that lacks an attack, proves nothing."""
            value = row.get(field)
            unknown = value is None or math.isnan(value) or row.get("incomplete")
            return -math.inf if unknown else self.sign * (row[field] - self.value)

        row = min(rows, key=room)
        if room(row) == -math.inf:
            has = (
                "an attack was skipped" if row.get("incomplete") else f"it has no {scores.spelt(self.figure)}"
            )
        else:
            has = f"it has {_percent(row[field])}"
        if missed := sum(room(one) < -_ROUNDING for one in rows):
            reason = f"{row['method']} misses {self.text}: {has} {_where(row)}.{_others(missed - 1)}"
            return Check(self.text, "missed", reason)
        reason = f"{self.text} holds. The closest is {row['method']}: {has} {_where(row)}."
        if (
            row["budget"]
            and field.endswith("_mean")
            and stem not in ("success", scores.stem(scores.metric(row)))
        ):
            reason += f" The attacks went by {scores.name(row)}, so a worse {self.figure} may exist."
        return Check(self.text, "passed", reason)


def _named(level: Row) -> str:
    """Returns the ending of a requirement that names a level."""
    if level.get("own_budget"):
        return f"@{level['own_budget']}each"
    if round(level["rate"], 6) == level["rate"] and (tables.unit(level) == "flip" or not level["budget"]):
        return f"@{level['rate']:g}"
    return f"@{level['budget']}{tables.unit(level).split()[-1]}s"


def _is_figure(field: str) -> bool:
    return field.endswith("_mean") or bool(_FIGURES.fullmatch(field))


class Baseline(NamedTuple):
    """An earlier audit's results. No row may be worse than there by more than `tolerance`."""

    content: Content
    tolerance: float

    def other_setup(self, dataset: dict[str, Any], settings: dict[str, Any]) -> str | None:
        """Says why the two audits cannot be compared, as far as that is known before this one runs."""
        if self.content["command"] != "audit":
            return f"The baseline holds the results of {self.content['command']}, and not of an audit."
        if (digest := self.content["dataset"].get("fingerprint")) is None:
            return "The baseline does not record its graph's fingerprint. Make it again with this version."
        if digest != dataset.get("fingerprint"):
            return "The baseline was made with another graph: its edges, features, labels or split differ."
        # The rows describe a threat in words, which count the nodes that it names but do not tell them apart.
        theirs = self.content["settings"]["scenario"]
        for name, ours in settings["scenario"].items():
            if None not in (ours, theirs.get(name)) and _unordered(ours) != _unordered(theirs[name]):
                return f"The baseline was made with another threat: it differs in `{name}`."
        return None

    def _other_rows(self, rows: Sequence[Row], settings: dict[str, Any]) -> Iterator[str]:
        for what, key in (
            ("threat", lambda row: row["threat"]),
            ("suite version", lambda row: row.get("suite") or "none"),
            ("attack", lambda row: row["attack"] if row["budget"] else None),
            ("number of scored nodes", lambda row: f"{row['scored_nodes']:,}"),
            ("metric", scores.metric),
            ("positive class", lambda row: row.get("positive")),
        ):
            theirs, ours = (
                sorted({str(value) for value in map(key, one) if value is not None})
                for one in (self.content["rows"], rows)
            )
            if theirs != ours:
                theirs, ours = ("; ".join(one) or "none" for one in (theirs, ours))
                yield f"The baseline was made with another {what}: it has {theirs}, and this audit {ours}."
        drawn = rows[0]["targeted"] and not settings["scenario"].get("targets")
        if drawn and settings["seeds"][0] != self.content["settings"]["seeds"][0]:
            yield "The baseline was made with other targets, since they are drawn from `seed`."

    def check(self, content: Content) -> Check:
        rows, settings = content["rows"], content["settings"]
        if reason := self.other_setup(content["dataset"], settings) or next(
            self._other_rows(rows, settings), None
        ):
            return Check("baseline", "refused", reason)
        # The user's one model is compared with its predecessor, even if that had another name.
        then, now = (one.get("own_methods", []) for one in (self.content, content))
        renamed = {then[0]: now[0]} if len(then) == len(now) == 1 else {}

        def key(row: Row) -> tuple[Any, ...]:
            return row["method"], row["threat"], row["budget"], row["budget"] and row["attack"]

        before = {
            key(row | {"method": renamed.get(row["method"], row["method"])}): row
            for row in self.content["rows"]
            if scores.mean(row) is not None
        }
        pairs = [(before[key(row)], row) for row in rows if key(row) in before]
        # A row that is gone would pass unseen, and with it whatever the baseline was meant to guard.
        ours = set(map(key, rows))
        if (gone := [row for at, row in before.items() if at not in ours]) or not pairs:
            missing = f"{gone[0]['method']} {_where(gone[0])}" if pairs else "any of its methods and budgets"
            reason = f"This audit has no row for {missing}, which the baseline has. Make a new baseline."
            return Check("baseline", "refused", reason)

        def fall(pair: tuple[Row, Row]) -> float:
            return math.inf if pair[1].get("incomplete") else scores.merit(pair[0]) - scores.merit(pair[1])

        allowed = f"{round(100 * self.tolerance, 3):g} points"
        if not (worse := sum(fall(pair) > self.tolerance + _ROUNDING for pair in pairs)):
            new = (
                f" It lacks {counted(extra, 'row')} of this audit."
                if (extra := len(rows) - len(pairs))
                else ""
            )
            reason = (
                f"None of {counted(len(pairs), 'row')} is more than {allowed} worse than the baseline.{new}"
            )
            return Check("baseline", "passed", reason)
        old, row = max(pairs, key=fall)
        change = "its figure is incomplete or missing"
        if fall((old, row)) < math.inf:
            was, has = (_percent(scores.mean(one)) for one in (old, row))
            change = f"its {scores.name(row)} went from {was} to {has}"
        reason = f"{row['method']} falls behind the baseline by more than {allowed}: {change} {_where(row)}."
        return Check("baseline", "missed", reason + _others(worse - 1))


def _unordered(value: Any) -> Any:
    return sorted(map(str, value)) if isinstance(value, list | tuple) else value


@dataclasses.dataclass(frozen=True)
class Gate:
    requirements: tuple[Requirement, ...]
    baseline: Baseline | None

    @classmethod
    def of(cls, require: str | Iterable[str], baseline: Content | None, tolerance: float | None) -> Self:
        if tolerance is not None:
            if not 0 <= tolerance < 1:
                raise InputError(f"`tolerance` is a share, such as 0.02 for two points; got {tolerance}.")
            if baseline is None:
                raise InputError("`tolerance` needs a `baseline`.")
        requirements = tuple(map(Requirement.parse, [require] if isinstance(require, str) else require))
        allowed = USUAL_TOLERANCE if tolerance is None else tolerance
        return cls(requirements, None if baseline is None else Baseline(baseline, allowed))

    def check_plan(
        self, dataset: dict[str, Any], settings: dict[str, Any], metric: str, levels: Sequence[Row]
    ) -> None:
        """Refuses what is sure to be refused later, before any time is spent.

        `metric` is the headline, and `levels` hold what the rows will say of their budgets.
        """
        reasons = [requirement.unmatched(levels) for requirement in self.requirements]
        metrics = {scores.stem(name): name for name in (*registry.entries("metric"), metric)}
        metrics |= {"success": "success"} if settings["scenario"].get("goal") else {}
        reasons += [
            f"The requirement {one.text} names no row. The metrics are {', '.join(metrics.values())}."
            for one in self.requirements
            if (stem := scores.stem(one.figure)) not in metrics and not _FIGURES.fullmatch(stem)
        ]
        reasons += [self.baseline.other_setup(dataset, settings)] if self.baseline else []
        if reason := next(filter(None, reasons), None):
            raise InputError(reason)

    def checks(self, content: Content) -> list[dict[str, str]]:
        """Returns the section "gate" of an audit's results, from their rows, data set and settings."""
        content = tables.with_item(content)
        found = [requirement.check(content["rows"]) for requirement in self.requirements]
        found += [self.baseline.check(content)] if self.baseline else []
        return [check._asdict() for check in found]


def outcome(checks: Sequence[dict[str, str]]) -> tuple[int, str | None]:
    """Returns the exit status that the checks call for, and the reason in one line."""
    for status, kind in ((REFUSED, "refused"), (MISSED, "missed")):
        if reasons := [check["reason"] for check in checks if check["outcome"] == kind]:
            return status, " ".join(" ".join(reasons).split())
    return 0, None
