"""Run every benchmark, or those that are named."""

import argparse
import importlib

NAMES = (
    "library",
    "events",
    "files",
    "late_labels",
    "lifecycle",
    "topics",
    "latency",
    "groups",
    "workers",
    "endurance",
    "kills",
    "soak",
    "drift",
    "monitoring",
    "quality",
    "trees",
    "calibration",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--data", help="a folder of streams, for quality, trees and drift")
arguments = parser.parse_args()
for name in arguments.names or NAMES:
    if name not in NAMES:
        parser.error(f"there is no benchmark {name!r}")
    print(f"\n## {name}", flush=True)
    main = importlib.import_module(f"benchmarks.{name}").main
    if name in ("quality", "trees") and not arguments.data:
        print("Skipped: it needs --data FOLDER.")
    elif name in ("quality", "trees", "drift"):
        main(arguments.data)
    else:
        main()
