"""The migrations that let models be amended and rolled back."""

import numpy as np

from stream_logit.persistence.archive import State
from stream_logit.persistence.learner_steps import records_with


def add_inclusion(state: State) -> State:
    """The window did not say how it was sampled, and SGD counted no classes."""
    arrays = dict(state["arrays"])
    if "window_rows" in arrays:
        arrays["window_rows"] = _without_inclusion(arrays["window_rows"])
    else:
        arrays["class_weights"] = np.zeros(0)
    return state | {"arrays": arrays, "version_offset": 0}


def add_inclusion_to_sample(state: State) -> State:
    sample = state["sample"]
    rows = np.zeros(len(sample["targets"]), [("target", "i4"), ("weight", "f8")])
    rows["target"], rows["weight"] = sample["targets"], sample["weights"]
    kept = {name: sample[name] for name in ("values", "offsets")}
    return state | {"sample": kept | {"rows": _without_inclusion(rows)}}


def _without_inclusion(rows: np.ndarray) -> np.ndarray:
    return records_with(rows, expected=0, log_kept=0, stands_for=0)


def add_history(state: State) -> State:
    """A state had no history, and could be neither amended nor rolled back."""
    new: State = {"loss_sums": [0.0, 0.0], "history_bytes": 10**9}
    return add_revisions(state) | new


def add_revisions(state: State) -> State:
    identity = state["identity"] | {"--baseline": None, "--no-learn": False}
    return state | {"identity": identity, "revision": 0, "earlier_schemas": []}


def add_revision_number(state: State) -> State:
    return state | {"revision": 0}
