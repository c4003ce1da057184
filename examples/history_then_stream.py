"""Fit to history, in any order, and go on event by event."""

from pathlib import Path

import polars as pl

from stream_logit import BayesianLogisticRegression, load

payments = pl.read_csv(Path(__file__).with_name("payments.csv")).drop("id")
history, live = payments[:1500].sort("label"), payments[1500:]
BayesianLogisticRegression().fit(history.drop("label"), history["label"]).save("fraud.model")

model = load("fraud.model")  # Or: stream-logit run SOURCE --initial-model fraud.model
for event in live.iter_rows(named=True):
    label = event.pop("label")
    model.learn_one(event, label)

mean, std = model.weights["amount"], model.weights_std["amount"]
print(f"After {model.n_learned} events, amount adds {mean:.4f} ± {2 * std:.4f} to the logit")
