"""The migrations of models and of evidence."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import NDArray

from stream_logit.persistence.archive import State

Records = NDArray[Any]

_NOTABLE_VARIANCE, _GROSS_VARIANCE = 0.25, 2.0  # Of a logit. They inflated weights by 5% and 34%.
_THIN = 0.7  # The share of its prior variance that a field's usual weight still has.
_NEW_FIELD_PRIOR = 0.05
_FEWEST_EVENTS = 1000  # Before that, all evidence is thin.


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
        "totals": records_with(
            totals, columns=len(vocabulary["names"]), log_negative_rate=0, next_search=0
        ),
        "term_header": np.zeros(1, [("used", "i8"), ("watched", "i8")]),
        "factors": np.zeros((0, 3), [(name, "f8") for name in ("input", "start", "end", "slope")]),
        "watched": np.zeros(0, np.uint32),
        "watched_places": np.zeros(0, np.uint32),
        "header": records_with(totals, numbers=len(numbers)),
        "places": places,
        "units": _units(columns[rows], old["windows"][columns["window"][rows]]),
        "centred": np.sort(old["centred"][: totals["centred"][0]]),
        "columns": records_with(columns, forgotten=0, own_score=0, own_information=0),
    }
    if "descent" in old:
        is_default = state["options"]["learning_rate"] is None and not totals["raw"][0]
        arrays["descent"] = records_with(old["descent"], slows_when_wide=is_default)
    else:
        arrays |= _belief(old, arrays["columns"]) | _no_window()
        state = state | {"options": state["options"] | {"max_terms": 0}}
    return state | {"arrays": arrays}


def pack_names(state: State) -> State:
    """The names were a list. A reference learner has none of its own, but is lent its model's."""
    if "text" in (old := state["vocabulary"]):
        return state
    names = [
        b"%d\xff" % name if isinstance(name, int) else name.encode("utf-8", "surrogatepass")
        for name in old["names"][1:]
    ]
    vocabulary = {
        "text": np.frombuffer(b"".join(names), np.uint8),
        "names": np.cumsum([0, *map(len, names)]),
        "groups": np.where(old["is_numeric"], 1, np.add(2, old["field_of"]))[1:],
        "fields": old["fields"],
    }
    return state | {"vocabulary": vocabulary}


def add_drift_mark(state: State) -> State:
    """A search used the whole window."""
    arrays = dict(state["arrays"])
    if "search" in arrays:
        arrays["search"] = records_with(arrays["search"], kept_before_drift=0)
    return state | {"arrays": arrays}


def _no_window() -> State:
    counts = ("kept", "searched", "kept_before", "failures", "searches", "changed")
    return {
        "search": np.zeros(
            1, [(name, "f8") for name in (*counts, "rate", "information", "misfit")]
        ),
        "window_rows": np.zeros(0, [("target", "i4"), ("weight", "f8")]),
        "window_values": np.zeros((0, 0)),
        "window_offsets": np.zeros((0, 0)),
    }


def _belief(old: State, columns: Records) -> State:
    belief, groups, learned = old["belief"], old["groups"], old["totals"]["learned"][0]
    is_raw = old["totals"]["raw"][0]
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

    # What each field's weights outside the block add to the variance of a logit, and at first did.
    shares, fields = columns["count"][met] / max(learned, 1), columns["group"][met].astype(int)
    at_first = np.bincount(fields, shares * prior, len(groups))
    unsure = np.bincount(
        fields, shares * prior * ratios.sum(axis=0) / (len(ratios) or 1), len(groups)
    )
    is_id = (unsure > _THIN * at_first) & (np.arange(len(groups)) > 1)
    mean, variance_ratio, groups = old["mean"].copy(), old["doubt"].copy(), groups.copy()
    if unsure[is_id].sum() > _GROSS_VARIANCE and learned >= _FEWEST_EVENTS and not is_raw:
        # That inflated all weights by 1/κ, which only the old scores undid. The ids start as a new
        # field does, and the weights are scaled by κ, which keeps the scores.
        ids = is_id[fields]
        at, kept = np.s_[: len(ratios), met[ids]], 1 / (1 + _NEW_FIELD_PRIOR * H[:, ids])
        mean[at], variance_ratio[at] = _NEW_FIELD_PRIOR * G[:, ids] * kept, kept
        groups["prior"][is_id] = columns["prior"][met[ids]] = _NEW_FIELD_PRIOR
        mean /= np.sqrt(1 + np.pi / 8 * unsure[is_id].sum())
    return {
        "mean": mean,
        "belief": records_with(
            belief,
            is_weighted=0,
            # From 1, the first review tempers the block for all of its growth.
            reviewed=1 if unsure.sum() > _NOTABLE_VARIANCE else learned,
            next_review=0,
            log_growth=0,
            drift_score=belief["unrest"],
            trend_gradient=belief["pull"],
            trend_squares=belief["pull_squares"],
            trend_variance=belief["pull_variance"],
        ),
        "groups": records_with(
            groups, guess=0, dispersion=1, in_block=0, values=0, repeats=0, score=0, information=0
        ),
        "classes": _class_sums(0),
        "variance_ratio": variance_ratio,
    }


def factor_curvature(state: State) -> State:
    """Version 1 had each curvature as a matrix, and the schema had whole columns."""
    legend = state["legend"]
    same = ("names", "fields", "is_numeric", "block_size", "base_counts", "classes")
    size = len(legend["names"])
    schema: State = {name: legend[name] for name in (*same, "events", "forgotten")} | {
        "counts": legend["columns"]["count"].copy(),
        "terms": [],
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
        "sample": dict.fromkeys(("targets", "weights", "values", "offsets"), np.zeros(0)),
    }


def _factored(quadratic: State) -> State:
    values, vectors = np.linalg.eigh(quadratic["curvature"])
    rows = np.sqrt(values.clip(0))[..., None] * vectors.mT
    return {"point": quadratic["point"], "gradient": quadratic["gradient"], "rows": rows}


def _units(columns: Records, windows: Records) -> Records:
    return records_with(
        windows,
        **{name: columns[name] for name in ("origin", "per_unit", "limit")},
        n_off_origin=windows["moves"],
        n_clipped=windows["strays"],
        nearest_clipped=windows["nearest_stray"],
        earlier=np.maximum(columns["count"] - windows["moves"], 0) * (columns["window"] > 0),
        tail_gain=0,
    )


def _class_sums(classes: int) -> Records:
    return np.zeros(
        classes, [(name, "f8") for name in ("events", "log_weights", "weights", "squares")]
    )


def records_with(old: Records, /, **more: Any) -> Records:
    """The old records' fields, and more. Readers take those that they know, by name."""
    fields = {name: old[name] for name in old.dtype.names or ()} | more
    table = np.column_stack([np.broadcast_to(values, old.shape) for values in fields.values()])
    return unstructured_to_structured(table.astype(np.float64), names=list(fields))
