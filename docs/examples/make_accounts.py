"""Writes nodes.csv and edges.csv for an invented marketplace, in which about one account in five is a bot."""

import numpy as np
import pandas as pd

COUNT = 500
rng = np.random.default_rng(0)
bot = rng.random(COUNT) < 0.2
ids = np.array([f"acct-{index}" for index in range(COUNT)])

# Each feature hints at the class, and none gives it away.
nodes = {
    "id": ids,
    "label": np.where(bot, "bot", "person"),
    "split": rng.choice(["train", "val", "test"], COUNT, p=[0.3, 0.2, 0.5]),
    "age_days": rng.gamma(3, np.where(bot, 80, 130)).round(),
    "orders": rng.poisson(np.where(bot, 6, 4)),
    "night_share": rng.beta(np.where(bot, 3, 2), 4).round(2),
    "device": np.where(rng.random(COUNT) < np.where(bot, 0.6, 0.4), "desktop", "phone"),
}
pd.DataFrame(nodes).to_csv("nodes.csv", index=False)

# Every account trades with two others, most often of its own kind.
pairs = set()
for source in np.repeat(np.arange(COUNT), 2):
    odds = np.where(bot == bot[source], 12.0, 1.0) * (np.arange(COUNT) != source)
    pairs.add(tuple(sorted((source, rng.choice(COUNT, p=odds / odds.sum())))))
pd.DataFrame(ids[sorted(pairs)], columns=["source", "target"]).to_csv("edges.csv", index=False)
