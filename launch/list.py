"""Shows the names that the other commands accept."""

import json

from absl import flags

from launch import cli
from launch.reproduction.catalog import TABLES
from launch.shared_flags import Values
from robustgraph import registry
from robustgraph.data.catalog import DATASETS


def define_flags(values: Values) -> None:
    flags.DEFINE_bool("json", False, "Print the names as JSON.", values)


def run(values: Values, command_line: str) -> None:
    titles = {
        "nodes": "methods",
        "graphs": "graph_methods",
        "attack": "attacks",
        "suite": "suites",
        "metric": "metrics",
        "certifier": "rules",
    }
    kinds = {
        **{
            title: {name: entry.summary for name, entry in registry.entries(kind).items()}
            for kind, title in titles.items()
        },
        "datasets": DATASETS,
        "tables": TABLES,
    }
    if values.json:
        kinds["methods"] |= kinds["graph_methods"]
        print(json.dumps({kind: list(names) for kind, names in kinds.items()}))
        return
    for kind, names in kinds.items():
        if names:
            print(
                f"{kind.replace('_', ' ')}:",
                *(f"  {name:19} {summary}" for name, summary in names.items()),
                "",
                sep="\n",
            )
    for prefix, entry in registry.entries("prefix").items():
        print(f"{prefix}NAME {entry.summary}.")


if __name__ == "__main__":
    cli.main_of("list")
