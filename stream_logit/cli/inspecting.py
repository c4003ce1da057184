"""`stream-logit inspect`."""

import json
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_logit.cli.display import closing_summary
from stream_logit.cli.logs import plain
from stream_logit.cli.quality_text import quality_tables
from stream_logit.models.intervals import deviations
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.monitor import Monitor
from stream_logit.persistence.archive import State
from stream_logit.service.field_table import describe_fields, table_lines


def inspect_state(state: State, top: int, as_json: bool) -> None:
    model = learner_from_state(state["model"])
    monitor = Monitor.from_state(model, state["monitor"]) if "monitor" in state else Monitor(model)
    report = {
        "model": model.name,
        "options": model.options,
        "source": state.get("source_name"),
        "learned": model.n_learned,
        **state.get("summary", {}),
        "model_version": model.version,
        "positions": state.get("positions", {}),
        "recent_alarms": [_described(alarm) for alarm in monitor.alarms],
        "fields": state.get("fields") or (describe_fields(model.schema) if model.schema else []),
        "features": model.n_features,
        "terms": getattr(model, "terms", []),
        "weights": _weights(
            model, monitor.input_statistics.nonzero_counts(), None if as_json else top
        ),
    }
    if as_json:
        print(json.dumps(report))
    else:
        _print(report | {"state": None}, top)


def _described(alarm: Alarm) -> State:
    names = ("event", "time", "kind", "feature", "label", "shift", "message")
    return {name: getattr(alarm, name) for name in names}


def _weights(model: Learner[Any], nonzero: dict[int, int], limit: int | None) -> list[State]:
    """The intercept, and then the weights by how much they matter.

    `events` are those in which a feature was not zero. The model counts a number from its own
    origin instead, so there the count is the monitor's, or unknown.
    """
    table, rows = model.weight_table(limit), []
    order = np.argsort(-table.importance[1:], kind="stable") + 1
    counts = table.counts.tolist()
    for i in np.flatnonzero(model.vocabulary.is_numeric(table.columns)):
        counts[i] = nonzero.get(table.columns[i])
    for i in [0] * model.fit_intercept + order.tolist():
        for k, mean in enumerate(table.mean[i].tolist()):
            row = {"feature": table.names[i]} | (
                {"class": model.classes[k]} if model.multiclass else {}
            )
            row |= {"mean": mean, "events": counts[i]}
            if table.std is not None:
                std = float(table.std[i, k])
                reach = deviations(0.95) * std
                row |= {"std": std, "low": mean - reach, "high": mean + reach}
            rows.append(row)
    return rows


def _print(report: State, top: int) -> None:
    print(f"Model     {report['model']}, with {report['features']:,} features")
    if report["source"]:
        print(f"Source    {plain(report['source'])}\n{closing_summary(report)}")
    else:
        print(f"Learned   {report['learned']:,}")
    for partition, offset in report["positions"].items():
        print(f"Position  {plain(partition)}: {offset:,}")
    for alarm in report["recent_alarms"][-10:]:
        print(f"Alarm     at event {alarm['event']:,}: {plain(alarm['message'])}")
    for term in report["terms"]:
        print(f"Term      {plain(term)}")
    if report["terms"]:
        print("          x 77..24 is a ramp from 0 at x = 77 to 1 at x = 24, and level beyond")
    for lines in quality_tables(report):
        print("", *lines, sep="\n")
    if report["fields"]:
        print("", *map(plain, table_lines(report["fields"])), sep="\n")

    titles = {
        "feature": "Feature",
        "class": "Class",
        "mean": "Weight",
        "low": "95% from",
        "high": "to",
        "events": "Events",
    }
    shown = [name for name in titles if any(name in row for row in report["weights"])]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in shown:
        is_text = name in ("feature", "class")
        table.add_column(
            titles[name],
            justify="left" if is_text else "right",
            overflow="fold",
            no_wrap=not is_text,
        )
    for row in report["weights"]:
        cells = row | {name: f"{row[name]:.4g}" for name in ("mean", "low", "high") if name in row}
        table.add_row(*(Text("" if cells[name] is None else plain(cells[name])) for name in shown))
    Console().print(table)
    if report["features"] > top:
        print(f"These are the {top} features that matter most. --top or --json gives more.")
