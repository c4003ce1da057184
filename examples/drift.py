"""One weight of a simulated stream changes sign, and the alarm names it."""

import math
import random

from stream_logit import BayesianLogisticRegression, DriftMonitor

chance = random.Random(0)
model = DriftMonitor(BayesianLogisticRegression())
for event in range(10_000):
    x = {"price": chance.gauss(50, 10), "rating": chance.gauss(4, 0.5)}
    per_price = -0.1 if event < 6000 else 0.1
    logit = per_price * (x["price"] - 50) + 2 * (x["rating"] - 4)
    model.learn_one(x, chance.random() < 1 / (1 + math.exp(-logit)))
    if model.drift_detected:
        print(f"Event {event}: {model.alarms[-1].message}")
