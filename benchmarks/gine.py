"""Trains gine on collections of graphs, and reports the ROC-AUC. Without --test it reads no test label."""

import argparse
import time

import jax
import numpy as np
from sklearn.metrics import roc_auc_score
from stored import save

import robustgraph as rg
from robustgraph import hyperparameters
from robustgraph.auditing import saved
from robustgraph.auditing.named import Named
from robustgraph.graphs.batches import for_each_graph
from robustgraph.models.layers import Params
from robustgraph.models.seeds import fit_seeds


def roc_auc(
    method: rg.Method, params: Params, graph: rg.Graph, items: np.ndarray, classes: np.ndarray
) -> float:
    def apply(graph: rg.Graph) -> jax.Array:
        return for_each_graph(graph, jax.numpy.asarray(items))(lambda part: method.apply(params, part))

    logits = np.asarray(jax.jit(apply)(graph))
    return float(roc_auc_score(classes[items], logits[:, 1] - logits[:, 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["ogbg-molhiv"])
    parser.add_argument("--set", nargs="+", default=[""], help="variants, such as epochs=5,hidden=32")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--model", help="a file for the first seed's model, as `train` would write it")
    parser.add_argument("--out")
    args, lines = parser.parse_args(), []
    for name in args.datasets:
        dataset = rg.load_dataset(name).replace(metric=rg.RocAuc(1, name="roc-auc"))
        graph, labels = dataset.graph(), dataset.labels()
        parts = {"validation": dataset.split.val} | ({"test": dataset.split.test} if args.test else {})
        for variant in args.set:
            changes = dict(part.split("=") for part in variant.split(",") if part)
            method, found, seconds = hyperparameters.updated(rg.GraphGINE(), changes), [], []
            lines.append(line := {"data set": name, "settings": variant or "default"})
            for seed in range(args.seeds):
                start = time.process_time()
                (params,) = fit_seeds(method, [seed], graph, labels)
                seconds.append(time.process_time() - start)
                if args.model and not seed:
                    rg.save_model(args.model, saved.of(Named("gine", method), params, dataset, seed))
                found.append([roc_auc(method, params, graph, at, dataset.classes) for at in parts.values()])
                print(name, variant, seed, np.round(found[-1], 4), f"{seconds[-1]:.0f} CPU seconds")
                line["seeds"] = str(len(found))
                for part, values in zip(parts, np.transpose(found), strict=True):
                    line[f"{part} ROC-AUC"] = f"{values.mean():.3f} ± {values.std():.3f}"
                line["CPU seconds a fit"] = f"{np.mean(seconds):.0f}"
                if args.out:
                    save(args.out, {"gine": lines}, keys=2)


if __name__ == "__main__":
    main()
