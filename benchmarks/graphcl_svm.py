"""GraphCL on MUTAG under the protocol of its published figure, 86.80 ± 1.34 (You et al., 2020).

The encoder trains on all graphs without labels. An SVM on its embeddings is then scored by stratified 10-fold
cross-validation, with C chosen inside each training fold.
"""

import jax
import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.svm import SVC

import res_jax
import robustgraph as rg


def main() -> None:
    dataset, method, scores = rg.load_dataset("mutag"), res_jax.GraphCL(), []
    graph, pretrain = dataset.graph(), jax.jit(method.pretrain)
    for seed in range(5):
        embeddings = method.embed({"encoder": pretrain(jax.random.key(seed), graph)[0]}, graph)
        search = GridSearchCV(SVC(), {"C": 10.0 ** np.arange(-3, 4)}, cv=5)
        folds = StratifiedKFold(10, shuffle=True, random_state=seed)
        scores.append(100 * cross_val_score(search, np.asarray(embeddings), dataset.classes, cv=folds).mean())
    print(f"{np.mean(scores):.1f} ± {np.std(scores):.1f}% over {len(scores)} seeds")


if __name__ == "__main__":
    main()
