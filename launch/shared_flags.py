"""The flags that several commands share, and the job arguments that they become."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from absl import flags

import robustgraph
from robustgraph.data.catalog import COLLECTIONS
from robustgraph.errors import InputError

T = TypeVar("T")
Values = flags.FlagValues
_COLUMN_FLAGS = ("source_column", "target_column", "id_column", "label_column", "ignore_columns")
_EDGE_FLAGS = ("directed", "weight", "inserted_weight", "edge_features", "inserted_edge")
_EDIT_FILES = ("flips", "injected", "feature_edits")
_LABEL_FLAGS = ("unknown_label", "keep_label_case")


class Deferred(NamedTuple):
    """A data set that is read when called."""

    read: Callable[[], "robustgraph.Dataset"]
    task: str

    def __call__(self) -> "robustgraph.Dataset":
        return self.read()


def define_graph_and_output(values: Values) -> None:
    flags.DEFINE_string(
        "dataset", None, "A named data set. Without a graph, a generated one is used.", values
    )
    flags.DEFINE_string(
        "edges", None, "Your edges: CSV, TSV, an edge list, Parquet, xlsx, GraphML or npz.", values
    )
    flags.DEFINE_string(
        "nodes", None, "Your nodes: a table of id, label, optionally split, and features.", values
    )
    flags.DEFINE_string(
        "graphs",
        None,
        "Your graphs to classify whole: a table of id and label, with --nodes and --edges, or a TU folder.",
        values,
    )
    flags.DEFINE_string("flips", None, "A flips.csv to apply before anything else.", values)
    flags.DEFINE_string("injected", None, "An injected.csv of new nodes, whose edges are in --flips.", values)
    flags.DEFINE_string("feature_edits", None, "A feature_edits.csv to apply before anything else.", values)
    flags.DEFINE_string("encoding", "utf-8", "The encoding of your text files.", values)
    flags.DEFINE_integer(
        "split_seed", 0, "The seed of the split, if your nodes have none.", 0, flag_values=values
    )
    flags.DEFINE_string(
        "metric",
        None,
        "What is selected on, attacked and headlined: accuracy, balanced-accuracy, macro-f1, roc-auc, "
        "average-precision or recall. By default accuracy, or balanced-accuracy if your classes are uneven.",
        values,
    )
    flags.DEFINE_string("positive", None, "The class to find. Of two, by default the rarer.", values)
    flags.DEFINE_integer(
        "split_index", None, "Which of a named data set's ten splits, from 0.", flag_values=values
    )
    flags.DEFINE_enum(
        "featureless",
        None,
        ["both", "degrees", "ids"],
        "What models read if the nodes have no features: degree statistics, ids, or by default both.",
        values,
    )
    flags.DEFINE_bool("directed", None, "Keep the edges' direction. --nodirected ignores it.", values)
    flags.DEFINE_float(
        "inserted_weight",
        None,
        "What an inserted edge weighs. By default the median weight.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "inserted_edge",
        None,
        "What an inserted edge carries, such as bond=double, or any. By default the commonest kind.",
        values,
    )
    _define_columns(values)
    define_places(values)


def _define_columns(values: Values) -> None:
    for name, help in (
        ("source_column", "The column of your edges' sources, by name or by number from 1."),
        ("target_column", "The column of your edges' targets."),
        ("weight", "The column of your edges' weights, by default weight. 0 is no edge. Empty ignores it."),
        ("id_column", "The column of your nodes' ids, by default id."),
        ("label_column", "The column of your nodes' or graphs' classes, by default label."),
        ("graph_column", "The column that holds each row's graph in your tables, by default graph."),
    ):
        flags.DEFINE_string(name, None, help, values)
    flags.DEFINE_list("edge_features", None, "Columns of your edges that models may read.", values)
    flags.DEFINE_list(
        "ignore_columns", None, "Columns of your nodes to leave out. Empty keeps every column.", values
    )
    flags.DEFINE_list(
        "unknown_label",
        None,
        "Labels that mean unknown, such as NA. Empty makes every label a class.",
        values,
    )
    flags.DEFINE_bool("keep_label_case", False, "Count Fraud and fraud as two classes.", values)


def define_places(values: Values) -> None:
    flags.DEFINE_string(
        "data_dir", None, "A folder to look in before downloading; also ROBUSTGRAPH_DATA.", values
    )
    flags.DEFINE_string("out", None, "The output folder. By default a new one under results/.", values)
    flags.DEFINE_bool("overwrite", False, "Replace an earlier run's results in --out.", values)
    flags.DEFINE_string(
        "coordinator", None, "For several hosts: the first one's ADDRESS:PORT, or auto.", values
    )
    flags.DEFINE_integer("hosts", None, "How many hosts run this command.", 1, flag_values=values)
    flags.DEFINE_integer("host", None, "Which of them this is, from 0.", 0, flag_values=values)


def define_model(use: str, values: Values) -> None:
    flags.DEFINE_string(
        "model",
        None,
        f"A trained model to {use}: a model.safetensors, or FILE.py:NAME where NAME(dataset) returns one.",
        values,
    )
    flags.DEFINE_integer(
        "max_queries", None, "The most calls that a model outside JAX may get.", flag_values=values
    )


def model_and_graph(values: Values, command_line: str, labelled: bool = True) -> dict[str, Any]:
    """Adds a job's `model` to `graph_and_output`. A saved one is opened now, as it says how to read."""
    from robustgraph.auditing import given

    model = path(values.model)
    saved = None if model is None or given.is_code(model) else robustgraph.load_model(model)
    chosen = {"model": model if saved is None else saved, "max_queries": values.max_queries}
    return chosen | graph_and_output(values, command_line, saved, labelled)


def define_training(values: Values) -> None:
    flags.DEFINE_integer("seed", 0, "The first seed.", flag_values=values)
    flags.DEFINE_multi_string(
        "set", [], "A hyperparameter, such as sfr.finetune_epochs=10. May repeat.", values
    )


def define_predictions(values: Values) -> None:
    flags.DEFINE_bool(
        "probabilities", False, "Add a column p_CLASS for each class to predictions.csv.", values
    )
    flags.DEFINE_bool("show_split", False, "Add each node's part of the split to predictions.csv.", values)


def define_threat(values: Values) -> None:
    flags.DEFINE_enum("mode", None, ["evasion", "poisoning"], "By default the attack's usual one.", values)
    flags.DEFINE_list(
        "targets", None, "Attack these test nodes or graphs one at a time, each with the budget.", values
    )
    flags.DEFINE_integer(
        "num_targets", None, "Attack this many random test nodes or graphs one at a time.", flag_values=values
    )
    flags.DEFINE_integer("node_budget", None, "The most flips that may touch one node.", flag_values=values)
    flags.DEFINE_float(
        "degree_share",
        None,
        "At most this share of a node's degree, rounded down, in flips.",
        flag_values=values,
    )
    flags.DEFINE_enum("changes", "both", ["both", "add", "remove"], "The kinds of flip allowed.", values)
    flags.DEFINE_list(
        "protected",
        [],
        "Nodes that no flip may touch: a flip is banned if either end is one of them.",
        values,
    )
    flags.DEFINE_bool(
        "knows_test_labels", None, "Whether the attacker does. By default as in its paper.", values
    )
    flags.DEFINE_bool("inductive", False, "Train without the test nodes, and attack by evasion.", values)
    flags.DEFINE_string("loss", None, "The loss of an attack aimed at a victim, such as tanh-margin.", values)
    _define_real_attackers(values)
    _define_other_edits(values)


def _define_real_attackers(values: Values) -> None:
    flags.DEFINE_string(
        "goal",
        None,
        "hide:CLASS makes that class pass for another, and reach:CLASS the others for it.",
        values,
    )
    flags.DEFINE_list(
        "controlled", None, "The nodes that make every edit: ids, @FILE or class:CLASS.", values
    )
    flags.DEFINE_list(
        "own_budget", None, "The most edits by each controlled node. An audit takes several.", values
    )
    flags.DEFINE_string(
        "max_degree",
        None,
        "No insertion takes a node past this degree, or that in this column. Empty lifts any valences.",
        values,
    )
    flags.DEFINE_bool("keep_connected", False, "No flips may split a graph or a component.", values)


def _define_other_edits(values: Values) -> None:
    for name, help in (
        ("inject", "How many new nodes the attacker may add."),
        ("inject_degree", "The most edges of each new node. By default the mean degree."),
        ("feature_budget", "The most cells of --mutable that may change. By default all."),
    ):
        flags.DEFINE_integer(name, None, help, flag_values=values)
    flags.DEFINE_enum(
        "inject_range",
        None,
        ["columns", "global"],
        "A new node's features are like real ones (columns, the default), or anywhere in GRB's global range.",
        values,
    )
    flags.DEFINE_list("mutable", None, "The features that the attacker may change, or all.", values)
    flags.DEFINE_float(
        "feature_radius",
        None,
        "A number moves by at most this share of its range. By default 1.",
        flag_values=values,
    )


def define_certification(values: Values) -> None:
    flags.DEFINE_string(
        "rule", "tight", "The certifier: tight, paper or exact smooth, and bound does not.", values
    )
    flags.DEFINE_float(
        "beta", None, "The chance of dropping an edge. By default 0.9, or the model's.", flag_values=values
    )
    flags.DEFINE_integer("samples", 200, "Noisy graphs behind each certificate.", flag_values=values)
    flags.DEFINE_float("alpha", 0.001, "The chance that a certificate is wrong.", flag_values=values)


class _FlipCount(flags.IntegerParser):
    def convert(self, argument: Any) -> int:
        try:
            return super().convert(argument)
        except ValueError:
            raise ValueError(
                "a budget counts flips, such as 10. For a share of the edges, give --rate."
            ) from None


def define_flip_count(name: str, help: str, values: Values) -> None:
    flags.DEFINE(_FlipCount(), name, None, help, values, flags.ArgumentSerializer())


def budgets(texts: Sequence[str] | None) -> list[int] | None:
    try:
        return numbers("budgets", texts, int)
    except InputError as error:
        raise InputError(f"{error} A budget counts flips. For shares of the edges, give --rates.") from None


def numbers(name: str, texts: Sequence[str] | None, kind: Callable[[str], T]) -> list[T] | None:
    try:
        return None if texts is None else [kind(text) for text in texts]
    except ValueError:
        example = "0,5,10" if kind is int else "0,0.05,0.1"
        raise InputError(
            f"--{name} takes numbers such as {example}; got {','.join(texts or ())!r}."
        ) from None


def path(text: str | None) -> Any:
    """Expands a leading ~, which a shell leaves as it is in --flag=~/file and in a flag file."""
    return text and os.path.expanduser(text)  # noqa: PTH111  (Path's raises on a name such as ~draft.csv)


def graph_and_output(
    values: Values, command_line: str, model: "robustgraph.SavedModel | None" = None, labelled: bool = True
) -> dict[str, Any]:
    """Returns a job's `dataset`, `flips`, `metric`, `positive` and `out`. A saved `model` sets how to read.

    The graph is read only when the job asks for it, so a bad setting is refused before a long download.
    """
    given = [name for name in ("dataset", "edges", "graphs") if values[name].value is not None]
    if len(given) > 1 and given[0] == "dataset":
        raise InputError(f"Give either --{given[0]} or --{given[1]}, not both.")
    of_graphs = values.graph_column is not None or (model and model.trained_on.get("task") == "graphs")
    is_collection = values.graphs is not None or bool(of_graphs and values.edges is not None)
    if values.nodes is not None and values.edges is None:
        raise InputError("--nodes needs --edges.")
    if values.split_seed and values.edges is None and values.graphs is None:
        raise InputError("--split_seed is for your own graph. A named data set has a fixed split.")
    chosen: dict[str, Any] = {
        name: flag.value
        for name in (*_COLUMN_FLAGS, "graph_column", *_LABEL_FLAGS, *_EDGE_FLAGS, "split_index")
        if (flag := values[name]).value != flag.default
    }
    if "split_index" in chosen and given not in ([], ["dataset"]):
        raise InputError("--split_index is for a named data set. For your own graph, give --split_seed.")
    named = (*_EDGE_FLAGS, "split_index")
    usable = chosen if values.edges is not None else (*named, *_LABEL_FLAGS * is_collection)
    if unusable := [name for name in chosen if name not in usable]:
        raise InputError(f"--{unusable[0]} is for your own tables, so it needs --edges.")
    if model is not None and given not in ([], ["dataset"]):
        read_as = {"directed": model.directed, "weight": model.weight, "edge_columns": model.edge_columns}
        chosen = read_as | chosen
    elif model is not None:
        chosen = {"directed": model.directed} | ({} if model.weighted else {"weight": ""}) | chosen

    name = "synthetic" if values.dataset is None else values.dataset.lower()

    def read_dataset() -> "robustgraph.Dataset":
        options = {
            "encoding": values.encoding,
            "split_seed": values.split_seed,
            "columns": None if model is None else model.columns,
            "labelled": labelled,
            **chosen,
        }
        if is_collection:
            graphs, nodes, edges = (path(values[name].value) for name in ("graphs", "nodes", "edges"))
            return robustgraph.read_collection(graphs, nodes, edges, **options)
        if values.edges is not None:
            return robustgraph.read_dataset(path(values.edges), path(values.nodes), **options)
        return robustgraph.load_dataset(name, path(values.data_dir), **chosen)

    files = [path(values[flag].value) for flag in _EDIT_FILES]

    def read_flips(dataset: "robustgraph.Dataset") -> "robustgraph.Perturbation":
        return robustgraph.read_perturbation(dataset, *files, encoding=values.encoding)

    task = "graphs" if is_collection or name in COLLECTIONS else "nodes"
    graph = {"dataset": Deferred(read_dataset, task), "flips": None if set(files) == {None} else read_flips}
    graph |= {name: values[name].value for name in ("metric", "positive", "featureless")}
    return graph | output(values, command_line)


def output(values: Values, command_line: str) -> dict[str, Any]:
    from robustgraph.auditing.runner import Destination

    read = (
        path(values[name].value)
        for name in ("graphs", "edges", "nodes", *_EDIT_FILES, "model")
        if name in values
    )
    listed = ",".join(values.controlled or ()) if "controlled" in values else ""
    inputs = tuple(filter(None, (*read, path(listed[1:]) if listed.startswith("@") else None)))
    return {"out": Destination(path(values.out), values.overwrite, "results", inputs, command_line)}


def training(values: Values) -> dict[str, Any]:
    """Returns a job's `seed` and `settings`."""
    assignments = [part.partition("=") for text in values.set for part in text.split(",")]
    if bad := [name for name, equals, _ in assignments if not equals]:
        raise InputError(f"--set takes NAME.HYPERPARAMETER=VALUE, such as gcn.hidden=32; got {bad[0]!r}.")
    return {"seed": values.seed, "settings": {name.strip(): value.strip() for name, _, value in assignments}}


def scenario(values: Values) -> Any:
    from robustgraph.scenario import Scenario

    fields = {name: getattr(values, name) for name in Scenario.__dataclass_fields__}
    fields["own_budget"] = numbers("own_budget", values.own_budget, int)
    return Scenario(**fields)
