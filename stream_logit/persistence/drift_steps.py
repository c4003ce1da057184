"""Migration steps for the state of the drift tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.persistence.archive import State


def add_spreads_and_mixes(state: State) -> State:
    """The tests keep their baselines. Those of spreads, logs, mixes and copies start here."""
    inputs, weights = dict(state["inputs"]), dict(state["weights"])
    profiles = _with_fields(
        inputs["profiles"],
        "distance distances_seen usual_distance spread_dispersion "
        "old_centre old_inverse_scale new_count new_mean new_squares "
        "latest sampled rises falls peak calm_at "
        "log_centre log_variance log_count log_shift log_squares "
        "logs_seen log_blocks log_dispersion new_log_count new_log_shift",
        evidence=3,
        level_evidence=6,
    )
    profiles["evidence"] = inputs["profiles"]["evidence"][:, :3]
    profiles["old_centre"] = profiles["centre"]
    profiles["old_inverse_scale"] = profiles["inverse_scale"]
    inputs |= {"profiles": profiles, "clock": _with_fields(inputs["clock"], "to_skip")}
    inputs |= {"shares": None, "buffers": None, "habits": [], "gaps": [], "folds_until": 0}

    tests = _with_fields(
        weights["tests"],
        "last_score heading is_sizing followed settled_column since_refit",
        scores_by_size=6,
    )
    clock = _with_fields(
        weights["clock"], "dispersion block_squares event_squares blocks recovered_at version"
    )
    clock["recovered_at"] = clock["quiet_until"] + 4000
    weights |= {"tests": tests, "clock": clock, "last_finding": [], "repeats_until": 0}
    return state | {"copies": None, "inputs": inputs, "weights": weights}


def _with_fields(records: NDArray[Any], scalars: str, **lengths: int) -> NDArray[Any]:
    """A copy with more fields, all zero. They replace any of the same name."""
    kept = [name for name in records.dtype.names or () if name not in lengths]
    wider = np.zeros(
        records.shape,
        [(name, records.dtype[name]) for name in kept]
        + [(name, np.float64) for name in scalars.split()]
        + [(name, np.float64, (length,)) for name, length in lengths.items()],
    )
    for name in kept:
        wider[name] = records[name]
    return wider
