"""Appends days of simulated payments and their late labels to a file, for docs/lifecycle.md."""

import argparse
import json
from datetime import UTC, datetime, timedelta

import numpy as np
from scipy.special import expit

PER_DAY = 8000
RISKS = {"store": -0.7, "web": 0.0, "phone": 0.8}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("days", type=int, nargs="+")
parser.add_argument("--inverted", action="store_true", help="make every label wrong")
arguments = parser.parse_args()

with open(arguments.file, "a") as file:
    for day in arguments.days:
        rng, labels = np.random.default_rng(day), []
        for i in range(PER_DAY):
            amount, km = rng.lognormal(4, 0.6), rng.exponential(20)
            channel, country = rng.choice([*RISKS]), rng.choice(["NO", "SE", "DK"])
            known = -4.5 + (amount - 60) / 50
            is_fraud = bool(rng.random() < expit(known + (km - 20) / 25 + RISKS[channel]))
            time = datetime(2026, 3, day, tzinfo=UTC) + timedelta(days=i / PER_DAY)
            payment = {
                "id": f"pay-{day}-{i}",
                "time": time.isoformat(timespec="seconds"),
                "user": f"u{rng.integers(2000)}",
                "amount": round(amount, 2),
                "km_from_home": round(km, 1),
                "channel": channel,
                "country": country,
                "old_score": round(expit(known + 0.4), 4),
                "review": round(rng.normal(0.9 if is_fraud else 0.1, 0.1), 2),
            }
            print(json.dumps(payment), file=file)
            labels.append({"id": payment["id"], "label": is_fraud != arguments.inverted})
            if len(labels) == 100:
                print(*map(json.dumps, labels), sep="\n", file=file)
                labels = []
