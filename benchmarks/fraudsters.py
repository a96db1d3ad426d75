"""On each split of Bitcoin OTC: with k ratings from each fraudster, how many of the caught ones get through?

Every figure is checked by replay_fraudsters.py, from the exported flips and the raw files.
"""

import argparse
import tempfile
from pathlib import Path

from replay_fraudsters import replay
from stored import save

import robustgraph as rg
from launch import api
from robustgraph.data.download import fetch


def measured(split: int, each: int, folder: Path) -> dict[str, int]:
    dataset = rg.load_dataset("bitcoin-otc", split_index=split)
    scenario = rg.Scenario(goal="hide:1", controlled="class:1", own_budget=each)
    (row,) = api.attack(dataset, scenario=scenario, out=folder / "attack").rows
    api.train(dataset, "gcn", out=folder / "model")
    files = fetch("tgbase/otc_network.csv"), fetch(f"tgbase/masks/masks_{split}.csv")
    found = replay(*files, folder / "model/model.safetensors", folder / "attack/flips.csv", each)
    if [[found["caught"]], [found["through"]]] != [row["resisted_by_seed"], row["fell_by_seed"]]:
        raise RuntimeError(f"On split {split} the replay finds {found}, unlike the attack: {row}.")
    return found


def line(name: str, splits: list[dict[str, int]]) -> dict[str, object]:
    fraudsters, caught, through = (sum(one[count] for one in splits) for count in splits[0])
    counts = {"test fraudsters": fraudsters, "caught": caught, "get through": through}
    return {"split": name, **counts, "share (%)": f"{100 * through / caught:.1f}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--own_budget", type=int, default=1, help="k")
    parser.add_argument("--out", default="fraudsters.json")
    args, splits = parser.parse_args(), []
    for split in range(10):
        with tempfile.TemporaryDirectory() as folder:
            splits.append(measured(split, args.own_budget, Path(folder)))
        lines = [line(str(number), [one]) for number, one in enumerate(splits)]
        save(args.out, {f"With k = {args.own_budget}": [*lines, line("pooled", splits)]})
        print(lines[-1], flush=True)
