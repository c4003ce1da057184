"""Reading a learner back from a file or a state folder."""

import os
from pathlib import Path
from typing import Any

from stream_logit.errors import StateError
from stream_logit.features.moments import Moment, read_moment
from stream_logit.models.bayesian import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.models.learner import Learner
from stream_logit.models.sgd import SGDLogisticRegression, SGDSoftmaxRegression
from stream_logit.persistence import archive
from stream_logit.persistence.checkpoints import read_checkpoint
from stream_logit.persistence.history import History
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


def load(path: str | os.PathLike[str], at: Moment | None = None) -> Any:
    """The learner in a file that `save` wrote, or in a state folder of `stream-logit run`.

    With `at`, it is that of the folder's latest snapshot up to that time.
    """
    return learner_from_state(read_state(Path(path), at)["model"])


def read_state(path: Path, at: Moment | None = None) -> archive.State:
    if at is not None:
        history = History(path)
        path = history.path(history.at(read_moment(at)))
    if not path.is_dir():
        saved = archive.read(path)
        return migrated("checkpoint", saved) if "identity" in saved else saved
    if (state := read_checkpoint(path)) is None:
        raise StateError(f"{path} holds no checkpoint")
    return state


def learner_from_state(state: archive.State) -> Learner[Any]:
    state = migrated("model", state)
    learner_type = LEARNERS[state["learner"]]
    learner = learner_type.__new__(learner_type)
    learner._restore(state)
    return learner
