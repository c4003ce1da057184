"""Migration steps for what the monitor saves, and for a group's sums of quality."""

import zlib

import numpy as np

from stream_logit.persistence.archive import State

_BLOCKS = 9
_CLOCK = [(name, "i8") for name in ("scored", "rare_events", "classes", "commonest", "open_block")]
_BAND = [("key", "u4"), ("mean", "f4"), ("std", "f4")]
_MOMENTS = [(name, "f8") for name in ("count", "missing", "mean", "squares", "low", "high")]


def _quality(**sums: object) -> State:
    """The sums that are not given start at zero."""
    ranks = {"count": 1, "places": np.empty(0, np.int32), "weights": np.empty(0)}
    return {"binary": True, "sums": sums, "ranks": ranks}


def sum_quality_by_block(state: State) -> State:
    """The window was a ring of events. It starts afresh, and the lifetime's sums go on.

    Those that were not kept for the lifetime are estimated from the ring.
    """
    card = state["scorecard"]
    totals, base_rates = card["totals"][0], card["base_rates"]
    ring, scored = card["ring"][: totals["scored"]], int(totals["scored"])
    times = scored / max(len(ring), 1)
    commonest = int(base_rates["weight"].argmax()) if len(base_rates) else 0
    is_rare = ring["target"] != commonest
    rare_events, theirs = round(times * is_rare.sum()), ring["baseline_loss"]
    v = ring["weight"] * np.array([np.ones(len(ring)), theirs - ring["loss"], theirs])
    weight, loss, baseline_loss = (totals[name] for name in ("weight", "loss", "baseline_loss"))
    lifetime = _quality(
        events=scored,
        positives=round(times * (ring["target"] == 1).sum()),
        rare_events=rare_events,
        weight=weight,
        loss=loss,
        correct=totals["correct"],
        baseline_correct=weight * np.average(~is_rare, weights=ring["weight"]) if scored else 0.0,
        baseline_sums=[weight, baseline_loss - loss, baseline_loss],
        baseline_products=times * (v @ v.T).ravel(),
        **{f"tenth_{name}": totals[f"bin_{name}"] for name in ("weight", "predicted", "observed")},
    )
    clock = np.array([(scored, rare_events, totals["classes"], commonest, 0)], _CLOCK)
    blocks = [_quality()] * _BLOCKS + [lifetime]
    return state | {"scorecard": {"clock": clock, "base_rates": base_rates, "blocks": blocks}}


def name_group_quality(state: State) -> State:
    """A group shared three sums. The others start here."""
    weight, loss, correct = state["quality"]
    return state | {"quality": _quality(weight=weight, loss=loss, correct=correct)}


def pack_history(state: State) -> State:
    """Each point listed its weights by name and had two losses. No input had statistics."""
    points = state["history"]
    figures = ("time", "events", "events_per_second", "lag", "loss", "baseline_loss", "kl")
    history: State = {name: [point[i] for point in points] for i, name in enumerate(figures)}
    losses = zip(history.pop("loss"), history.pop("baseline_loss"), strict=True)
    bands = [
        sorted(
            (zlib.crc32(f"{name}\0{label}".encode()), mean, np.nan if std is None else std)
            for name, label, mean, std in point[-1]
        )
        for point in points
    ]
    history |= {
        "gain": [1 - ours / theirs if theirs else None for ours, theirs in losses],
        "gain_margin": [None] * len(points),
        "incumbent_gain": [None] * len(points),
        "bands": np.array([band for some in bands for band in some], _BAND),
        "sizes": [*map(len, bands)],
    }
    statistics = {"events": 0, "moments": np.zeros((2, 1), _MOMENTS), "nonzero": np.zeros(1, "i8")}
    return state | {"history": history, "input_statistics": statistics}
