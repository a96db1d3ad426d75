"""The verdict's sentences on which method to prefer, by each one's worst case over attacks and threats."""

import itertools
from collections.abc import Sequence

from robustgraph.report import scores, tables, wording
from robustgraph.report.curves import Curves, overall
from robustgraph.report.scores import Row, beyond_seed_noise
from robustgraph.report.wording import lead, listed, share


def preference(scales: Sequence[Sequence[Curves]], aimed: bool) -> list[str]:
    """Ranks the methods on each scale of budgets. `aimed` says whether any attack looked at its victim."""
    sentences = list(dict.fromkeys(said for threats in scales for said in _on_one_scale(threats, aimed)))
    if all(worst.control is None and not worst.floor for worst in map(overall, scales)):
        sentences.append(
            "Every method here uses the edges, so it is unknown whether any beats ignoring them. "
            "Add one that does not, such as an MLP."
        )
    return sentences


def _on_one_scale(threats: Sequence[Curves], aimed: bool) -> list[str]:
    worst = overall(threats)
    if worst.incomplete:
        unranked = " The methods are therefore not ranked." if len(worst.by_method) > 1 else ""
        return [
            f"The figures for {listed(worst.incomplete)} are incomplete: an attack was skipped.{unranked}",
            *_against_floor(worst),
        ]
    # A method that was spared a threat would look safer than the others for that reason alone.
    spared = [name for name in worst.by_method if any(name not in curves.by_method for curves in threats)]
    ranked = {name: rows for name, rows in worst.by_method.items() if name not in spared}
    unranked = [f"Not ranked, for not having faced every threat: {listed(spared)}."] if spared else []
    ranking = _ranking(ranked)
    if ranking and worst.attacked and not aimed:
        ranking.append("An attack that is aimed at each method may change this order.")
    return [*ranking, *unranked, *_against_floor(worst), *_false_alarms(worst)]


def _false_alarms(curves: Curves) -> list[str]:
    """A model that flags everything has a recall of 100% under any attack."""
    if scores.metric(curves.first) != "recall":
        return []
    rates = []
    for method, (row, *_) in curves.by_method.items():
        others = [right for name, right in row.get("recall_by_class", {}).items() if name != row["positive"]]
        if len(others) == 1 and not (row["budget"] or row["targeted"]):
            rates.append(f"{share(1 - others[0])} for {method}")
    sentences = ["Recall alone favours a method that raises more false alarms."]
    if rates:
        sentences.append(f"On the clean graph, the false alarms in the other class are {listed(rates)}.")
    return sentences


def _ranking(by_method: dict[str, list[Row]]) -> list[str]:
    levels: dict[int, list[Row]] = {}
    for row in itertools.chain(*by_method.values()):
        levels.setdefault(row["budget"], []).append(row)
    orders = [sorted(rows, key=scores.merit, reverse=True) for _, rows in sorted(levels.items()) if rows[1:]]
    if not orders:
        return []
    if orders[0][0]["seeds"] < scores.FEWEST_SEEDS:
        leaders = [f"for {listed(names)} {_span(same)}" for names, same in _runs(orders, tested=False)]
        return [
            f"{wording.too_few(orders[0][0])} to tell which method to prefer. "
            f"The best figure is {listed(leaders)}."
        ]
    sentences = []
    for names, same in _runs(orders, tested=True):
        where, (best, second, *_) = _span(same), same[-1]
        where = where[0].upper() + where[1:]
        if len(names) > 1:
            sentences.append(f"{where}, {listed(names)} do best, and the data cannot tell them apart.")
        else:
            sentences.append(
                f"{where}, prefer {names[0]}: {'at the largest of these budgets ' * (len(same) > 1)}it has "
                f"{wording.score(best)}, and the next best, {second['method']}, has {wording.score(second)}."
            )
    return sentences


def _runs(orders: list[list[Row]], tested: bool) -> list[tuple[list[str], list[list[Row]]]]:
    """Groups neighbouring budgets at which the same methods cannot be told from the best one."""

    def behind(best: Row, row: Row) -> bool:
        if not tested:
            return lead(best, row) > 0
        # Seeds that all agree would otherwise make a lead of a single node significant.
        nodes = abs(scores.mean(best) - scores.mean(row)) * row["scored_nodes"]
        return lead(best, row) > 0 and round(nodes, 6) > 1 and bool(beyond_seed_noise(best, row))

    def leaders(order: list[Row]) -> list[str]:
        return sorted(row["method"] for row in order if not behind(order[0], row))

    return [(names, list(same)) for names, same in itertools.groupby(orders, leaders)]


def _span(orders: list[list[Row]]) -> str:
    low, high = orders[0][0], orders[-1][0]
    if low is high:
        return f"with {wording.budget(low)}" if low["budget"] else "on the clean graph"
    start = f"{low.get('own_budget', low['budget']):,}" if low["budget"] else "the clean graph"
    return f"from {start} to {wording.budget(high)}"


def _against_floor(curves: Curves) -> list[str]:
    if not curves.graph_methods:
        return ["No method that uses the edges was run."]
    if (name := curves.control) is not None:
        floors, ignores_edges = {row["budget"]: row for row in curves.by_method[name]}, True
    elif curves.floor:
        value, name, ignores_edges = curves.floor
        stem = scores.stem(scores.metric(curves.first))
        fixed = {"method": None, f"{stem}_mean": value, f"{stem}_std": 0.0}
        floors = {row["budget"]: row | fixed for row in curves.rows}
    else:
        return []

    fallen: dict[str, list[str]] = {}
    above, close = [], []
    for method, rows in curves.graph_methods.items():
        pairs = [(row, floors[row["budget"]]) for row in rows if row["budget"] in floors]
        if low := [row for row, floor in pairs if lead(row, floor) <= 0]:
            fallen.setdefault(wording.graph(low[0]), []).append(
                method + tables.INCOMPLETE * low[0]["incomplete"]
            )
        elif method not in curves.incomplete:  # the skipped attack might have taken it below
            above.append(method)
            if any(beyond_seed_noise(row, floor) is False for row, floor in pairs):
                close.append(method)

    low, high = (share(pick(map(scores.mean, floors.values()))) for pick in (min, max))
    floor = f"{name} ({low if low == high else f'{low} to {high}'})"
    floor += ", which ignores the edges" if ignores_edges else ""
    sentences = []
    for where, names in fallen.items():
        does, than = "does" if len(names) == 1 else "do", name if sentences else floor
        sentences.append(f"{where.capitalize()}, {listed(names)} {does} no better than {than}.")
    if len(above) == len(curves.graph_methods):
        sentences.append(
            f"{'Every method that uses the edges' if above[1:] else above[0]} stays ahead of {floor}."
        )
    if close:
        sentences.append(f"For {listed(close)} the margin over {name} can be within the seed noise.")
    return sentences
