"""Writes accounts.csv and payments.csv for an invented payment service, where 3% of accounts are frauds.

Usage: python make_payments.py [ACCOUNTS]
"""

import sys

import numpy as np
import pandas as pd

count = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
rng = np.random.default_rng(0)
fraud = rng.permutation(count) < 0.03 * count
ids = np.array([f"acct-{index}" for index in range(count)])


def by_class(of_frauds: float, of_others: float) -> np.ndarray:
    return np.where(fraud, of_frauds, of_others)


def with_gaps(values: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return np.where(rng.random(count) < chances, np.nan, values)


split = np.empty(count, object)
for members in (fraud, ~fraud):
    split[members] = np.resize(["train", "test", "val", "train", "test"], members.sum())

# Each column hints at the class, and none gives it away. Frauds leave their age out more often.
accounts = {
    "id": ids,
    "label": np.where(fraud, "fraud", "honest"),
    "split": split,
    "days_open": rng.gamma(2, by_class(130, 300)).round(),
    "balance": rng.lognormal(by_class(4.8, 6), 2).round(2),
    "failed_logins": rng.poisson(by_class(1.6, 0.7)),
    "stated_age": with_gaps(rng.normal(by_class(33, 42), 12).clip(18, 90).round(), by_class(0.35, 0.1)),
    "device": np.where(rng.random(count) < by_class(0.6, 0.3), "desktop", "phone"),
}
pd.DataFrame(accounts).to_csv("accounts.csv", index=False, float_format="%.10g")

# A few popular accounts get most payments. Frauds pass half of theirs to each other, in larger amounts.
payers = np.repeat(np.arange(count), 1 + rng.poisson(2, count))
appeal = rng.lognormal(0, 1, count)
payees = rng.choice(count, len(payers), p=appeal / appeal.sum())
laundered = fraud[payers] & (rng.random(len(payers)) < 0.5)
payees[laundered] = rng.choice(np.flatnonzero(fraud), laundered.sum())
amounts = (1 + rng.lognormal(3 + laundered, 1.2)).round(2)
payments = pd.DataFrame({"payer": ids[payers], "payee": ids[payees], "amount": amounts})
payments[payers != payees].to_csv("payments.csv", index=False)
