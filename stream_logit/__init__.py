"""Logistic regression on event streams.

Names are imported on first use, so that the command line starts without Numba or river.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_logit.features.schema import Schema
    from stream_logit.models.bayesian import BayesianLogisticRegression, BayesianSoftmaxRegression
    from stream_logit.models.fit.original import vb_logit_fit_iter
    from stream_logit.models.merge.absorbing import merge
    from stream_logit.models.saving import load
    from stream_logit.models.sgd import SGDLogisticRegression, SGDSoftmaxRegression
    from stream_logit.monitoring.drift_monitor import DriftMonitor

__all__ = [
    "BayesianLogisticRegression",
    "BayesianSoftmaxRegression",
    "DriftMonitor",
    "SGDLogisticRegression",
    "SGDSoftmaxRegression",
    "Schema",
    "load",
    "merge",
    "vb_logit_fit_iter",
]

_HOMES = {
    "BayesianLogisticRegression": "models.bayesian",
    "BayesianSoftmaxRegression": "models.bayesian",
    "DriftMonitor": "monitoring.drift_monitor",
    "SGDLogisticRegression": "models.sgd",
    "SGDSoftmaxRegression": "models.sgd",
    "Schema": "features.schema",
    "load": "models.saving",
    "merge": "models.merge.absorbing",
    "vb_logit_fit_iter": "models.fit.original",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
