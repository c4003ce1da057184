"""Simulated views, with clicks that come up to ten minutes later. No click means a negative."""

import json
import random
import subprocess
import sys
from pathlib import Path

chance, records = random.Random(0), []
for second in range(20_000):
    position, time = chance.randint(1, 8), 1_700_000_000 + second
    records.append({"id": second, "time": time, "position": position})
    if chance.random() < 0.3 / position:
        records.append({"id": second, "time": time + chance.uniform(1, 600), "label": 1})
records.sort(key=lambda record: record["time"])
Path("clicks.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))

options = "--label-wait 15m --unlabelled negative --time time --categorical position --no-state"
command = [sys.executable, "-m", "stream_logit", "run", "clicks.jsonl", *options.split()]
subprocess.run(command, check=True)
