"""`stream-logit history` and `rollback`."""

import itertools
import json
from pathlib import Path

from stream_logit.cli.logs import plain
from stream_logit.models.saving import read_state
from stream_logit.persistence.archive import State
from stream_logit.persistence.history import History, HistoryEntry
from stream_logit.service.rollback import roll_back
from stream_logit.streams.options import ClientSettings

_ROW = "{:<24}  {:>13}  {:>13}  {:>8}  {}"


def show_history(path: Path, as_json: bool) -> None:
    history = History(path)
    if not history.entries:
        read_state(path)  # To say so if it is no state at all.
    pairs = itertools.pairwise([None, *history.entries])
    rows = [_row(history, last, entry) for last, entry in pairs if entry]
    if as_json:
        print(json.dumps({"snapshots": rows}))
        return
    print(_ROW.format("Time", "Model version", "Events", "Log loss", "").rstrip())
    for row in rows:
        loss = "" if row["log_loss"] is None else f"{row['log_loss']:.4f}"
        counts = (f"{row[name]:,}" for name in ("model_version", "events"))
        print(_ROW.format(row["time"], *counts, loss, plain(row["note"])).rstrip())
    print("The loss is that of the labels since the line above." if rows else "No snapshot yet.")


def show_rollback(path: Path, seconds: float, client: ClientSettings, as_json: bool) -> None:
    report = roll_back(path, seconds, client)
    if as_json:
        print(json.dumps(report))
        return
    print(f"Restored the model of {report['restored']}, now version {report['model_version']:,}.")
    if changed := report["changed_options"]:
        print(f"Its options are restored too, so start it with {plain(', '.join(changed))}.")
    if report["undo"]:
        print(f"To undo this, roll back to {report['undo']}.")
    else:
        print("This cannot be undone, as --history-size has no room for the model before it.")


def _row(history: History, last: HistoryEntry | None, entry: HistoryEntry) -> State:
    weight = entry.weight - (last.weight if last else 0.0)
    loss = entry.loss_sum - (last.loss_sum if last else 0.0)
    return {
        "time": entry.time,
        "model_version": entry.model_version,
        "events": entry.events,
        "learned": entry.learned,
        "log_loss": loss / weight if weight > 0 else None,
        "note": entry.note,
        "path": str(history.path(entry)),
    }
