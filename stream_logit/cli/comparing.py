"""`stream-logit inspect --since`: what changed between two snapshots."""

import json
from typing import Any

from stream_logit.cli.logs import plain
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.persistence.archive import State
from stream_logit.service.identity import changed_options

Key = tuple[Any, Any]
"""A feature and a class."""


def show_changes(earlier: State, later: State, top: int, as_json: bool) -> None:
    before, after = (learner_from_state(state["model"]) for state in (earlier, later))
    old, new = (getattr(model, "terms", []) for model in (before, after))
    options = changed_options(earlier.get("identity", {}), later.get("identity", {}))
    report: State = {
        "model_versions": [before.version, after.version],
        "learned": [before.n_learned, after.n_learned],
        "features": [before.n_features, after.n_features],
        "changed_options": [*map(str, options)],
        "added_terms": [term for term in new if term not in old],
        "dropped_terms": [term for term in old if term not in new],
        "weights": _moved_weights(before, after),
    }
    if as_json:
        print(json.dumps(report))
    else:
        _print(report, top)


def _moved_weights(before: Learner[Any], after: Learner[Any]) -> list[State]:
    """By how far each moves a logit, and how often. None stands for a weight that is not there."""
    old, new = _weights(before), _weights(after)
    moves = []
    for key, (_, importance) in (old | new).items():
        was, now = (weights[key][0] if key in weights else None for weights in (old, new))
        row = {"feature": key[0], "class": key[1], "before": was, "after": now}
        if was != now:
            moves.append((abs((now or 0.0) - (was or 0.0)) * importance, row))
    return [row for _, row in sorted(moves, key=lambda move: -move[0])]


def _weights(model: Learner[Any]) -> dict[Key, tuple[float, float]]:
    """Each weight, and how much one unit of it matters."""
    table = model.weight_table()
    importances = table.scale * (table.counts / max(model.n_learned, 1)) ** 0.5
    classes = model.classes if model.multiclass else [None]
    return {
        (name, label): (mean, importance)
        for name, means, importance in zip(
            table.names, table.mean.tolist(), importances, strict=True
        )
        for label, mean in zip(classes, means, strict=True)
    }


def _print(report: State, top: int) -> None:
    for title, name in [
        ("Version", "model_versions"),
        ("Learned", "learned"),
        ("Features", "features"),
    ]:
        print("{:<9} {:,} to {:,}".format(title, *report[name]))
    lists = {"Option": "changed_options", "New term": "added_terms", "Dropped": "dropped_terms"}
    for title, name in lists.items():
        for line in report[name]:
            print(f"{title:<9} {plain(line)}")
    if not report["weights"]:
        print("No weight has changed.")
        return
    print(f"\n{'Before':>10}  {'After':>10}  Feature")
    for row in report["weights"][:top]:
        was, now = ("none" if row[k] is None else f"{row[k]:.4g}" for k in ("before", "after"))
        label = "" if row["class"] is None else f", for {row['class']}"
        print(f"{was:>10}  {now:>10}  {plain(str(row['feature']) + label)}")
    if len(report["weights"]) > top:
        print(f"These are the {top} changes that matter most. --top or --json gives more.")
