"""The migrations of models and of evidence."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import NDArray

from stream_logit.persistence.archive import State

Records = NDArray[Any]

_NOTABLE_VARIANCE = 0.25  # Of a logit. It inflated weights by 5%.


def separate_units(state: State) -> State:
    """Version 1 kept a number's unit with its weight, and had no sums for the priors' refit."""
    old, vocabulary = state["arrays"], state["vocabulary"]
    totals, columns = old["totals"], old["columns"]
    numbers = np.flatnonzero(columns["window"])
    places = np.zeros(len(columns), np.uint32)
    places[numbers] = np.arange(1, len(numbers) + 1)
    rows = np.append(0, numbers)
    kept = ("mean", "squares", "pending", "touched", "is_touched", "members", "covariance")
    arrays = {name: old[name] for name in (*kept, "waypoints", "trend") if name in old} | {
        "totals": _records(totals, columns=len(vocabulary["names"]), log_negative_rate=0),
        "header": _records(totals, numbers=len(numbers)),
        "places": places,
        "units": _units(columns[rows], old["windows"][columns["window"][rows]]),
        "centred": np.sort(old["centred"][: totals["centred"][0]]),
        "columns": _records(columns, forgotten=0, own_score=0, own_information=0),
    }
    if "descent" in old:
        is_default = state["options"]["learning_rate"] is None and not totals["raw"][0]
        arrays["descent"] = _records(old["descent"], slows_when_wide=is_default)
    else:
        arrays |= _belief(old, arrays["columns"])
    return state | {"arrays": arrays}


def _belief(old: State, columns: Records) -> State:
    belief, groups, learned = old["belief"], old["groups"], old["totals"]["learned"][0]
    met = np.flatnonzero((columns["prior"] > 0) & (columns["slot"] < 0))
    prior, ratios = columns["prior"][met], old["doubt"][: old["totals"]["outputs"][0], met]
    H = np.maximum(1 / ratios - 1, 0.0) / prior
    G = old["mean"][: len(ratios), met] / ratios / prior
    # Thin evidence may be that of single events, and so is taken to say nothing about a prior.
    is_thin = H.sum(axis=0) < 1
    columns["own_score"][met] = is_thin * (G * G - H).sum(axis=0)
    columns["own_information"][met] = is_thin * (H * H).sum(axis=0)
    if old["totals"]["clock"][0]:
        columns["forgotten"] = np.minimum(old["totals"]["clock"][0], 1.0) * columns["count"] / 4

    # Unsure weights outside the block inflated those in it. If so, the first review tempers the
    # block as if all of its growth were still to answer for.
    unsure = (ratios * prior).sum(axis=0) @ columns["count"][met] / max(len(ratios) * learned, 1)
    return {
        "belief": _records(
            belief,
            is_weighted=0,
            reviewed=1 if unsure > _NOTABLE_VARIANCE else learned,
            next_review=0,
            log_growth=0,
            drift_score=belief["unrest"],
            trend_gradient=belief["pull"],
            trend_squares=belief["pull_squares"],
            trend_variance=belief["pull_variance"],
        ),
        "groups": _records(groups, guess=0, values=0, repeats=0, score=0, information=0),
        "classes": _class_sums(0),
        "variance_ratio": old["doubt"],
    }


def factor_curvature(state: State) -> State:
    """Version 1 had each curvature as a matrix, and the schema had whole columns."""
    legend = state["legend"]
    same = ("names", "fields", "is_numeric", "block_size", "base_counts", "classes")
    size = len(legend["names"])
    schema = {name: legend[name] for name in (*same, "events", "forgotten")} | {
        "counts": legend["columns"]["count"].copy(),
        "unit_places": np.arange(size, dtype=np.int32),
        "units": _units(legend["columns"], legend["windows"]),
    }
    return {
        "schema": schema,
        "block": _factored(state["block"]),
        "outside": _factored(state["outside"]),
        "own_score": np.zeros(size),
        "own_information": np.zeros(size),
        "class_sums": _class_sums(len(legend["classes"])),
    }


def _factored(quadratic: State) -> State:
    values, vectors = np.linalg.eigh(quadratic["curvature"])
    rows = np.sqrt(values.clip(0))[..., None] * vectors.mT
    return {"point": quadratic["point"], "gradient": quadratic["gradient"], "rows": rows}


def _units(columns: Records, windows: Records) -> Records:
    return _records(
        windows,
        **{name: columns[name] for name in ("origin", "per_unit", "limit")},
        n_off_origin=windows["moves"],
        n_clipped=windows["strays"],
        nearest_clipped=windows["nearest_stray"],
        earlier=np.maximum(columns["count"] - windows["moves"], 0) * (columns["window"] > 0),
        tail_gain=0,
    )


def _class_sums(classes: int) -> Records:
    return np.zeros(classes, [("events", "f8"), ("log_weights", "f8")])


def _records(old: Records, /, **more: Any) -> Records:
    """The old records' fields, and more. Readers take those that they know, by name."""
    fields = {name: old[name] for name in old.dtype.names or ()} | more
    table = np.column_stack([np.broadcast_to(values, old.shape) for values in fields.values()])
    return unstructured_to_structured(table.astype(np.float64), names=list(fields))
