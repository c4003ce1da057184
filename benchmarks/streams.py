"""A folder of streams: CSV files whose last column is `label`."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl


@dataclass
class Stream:
    name: str
    events: list[dict]
    labels: list
    label_delay: int
    boosted: float | None
    """The recorded loss of retrained trees."""

    @property
    def multiclass(self):
        return isinstance(self.labels[0], str)


def read_streams(folder):
    """Label delays and recorded losses come from the folder's `peers.csv`, if it has one."""
    notes = {}
    if (peers := Path(folder) / "peers.csv").exists():
        notes = {row["stream"]: row for row in csv.DictReader(peers.read_text().splitlines())}
    for path in sorted(Path(folder).glob("*.csv*")):
        if path != peers:
            name = path.name.split(".")[0]
            note = notes.get(name, {})
            boosted = float(note["boosted"]) if note.get("boosted") else None
            yield Stream(name, *_read(path), int(note.get("label_delay", 0)), boosted)


def _read(path):
    frame = pl.read_csv(path, infer_schema_length=None)
    labels = frame["label"]
    labels = labels.cast(pl.Boolean if labels.n_unique() == 2 else pl.String)
    events = frame.drop("label").to_dicts()
    for event in events if "text" in frame.columns else ():
        event["text"] = sorted(set(re.findall(r"\w+", (event["text"] or "").lower())))
    return events, labels.to_list()
