"""Reading a learner back from a file or a state folder."""

import os
from pathlib import Path
from typing import Any

from stream_logit.errors import StateError
from stream_logit.models.bayesian import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.models.learner import Learner
from stream_logit.models.sgd import SGDLogisticRegression, SGDSoftmaxRegression
from stream_logit.persistence import archive
from stream_logit.persistence.checkpoints import read_checkpoint
from stream_logit.persistence.migrations import migrated

LEARNERS: dict[str, type[Learner[Any]]] = {
    learner.name: learner
    for learner in (
        BayesianLogisticRegression,
        BayesianSoftmaxRegression,
        SGDLogisticRegression,
        SGDSoftmaxRegression,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """The learner in a file that `save` wrote, or in a state folder of `stream-logit run`."""
    return learner_from_state(read_state(Path(path))["model"])


def read_state(path: Path) -> archive.State:
    state = read_checkpoint(path) if path.is_dir() else archive.read(path)
    if state is None:
        raise StateError(f"{path} holds no checkpoint")
    return state


def learner_from_state(state: archive.State) -> Learner[Any]:
    state = migrated("model", state)
    learner_type = LEARNERS[state["learner"]]
    learner = learner_type.__new__(learner_type)
    learner._restore(state)
    return learner
