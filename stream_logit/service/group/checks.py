"""What a worker refuses before it joins a group."""

import re

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.persistence.archive import State
from stream_logit.service.identity import Difference
from stream_logit.service.settings import Settings
from stream_logit.streams.kafka.address import is_kafka


def check_group(settings: Settings) -> None:
    if not isinstance(settings.model, BayesianLearner):
        raise StreamLogitError(
            f"--group needs a Bayesian model: posteriors add, and the point estimates of "
            f"--model {settings.model.name} do not"
        )
    if not re.fullmatch(r"[\w.-]{1,200}", settings.group or "", re.ASCII):
        raise StreamLogitError("a group's name has letters, digits, '.', '_' or '-'")
    others = filter(None, [settings.labels, settings.output, settings.dead_letter])
    if not all(map(is_kafka, [settings.source, *others])):
        raise StreamLogitError(
            "with --group, SOURCE, --labels, --output and --dead-letter must be Kafka topics, "
            "as they commit in one transaction"
        )
    if settings.reading.client.dotted.get("isolation.level") not in (None, "read_committed"):
        raise StreamLogitError("a group reads only committed records; do not set isolation.level")


def own_state(settings: Settings, saved: State | None) -> State | None:
    """A folder's checkpoint, if it is this group's. Only an empty one of another is replaced."""
    if not saved or saved["identity"]["--group"] == settings.group:
        return saved
    if saved["summary"]["learned"] or saved["summary"]["waiting"]:
        change = Difference("--group", saved["identity"]["--group"], settings.group)
        raise StateError(f"the state in {settings.state} cannot take {change}; use another --state")
    return None


def check_lineage(settings: Settings, saved: State | None, lineage: str) -> None:
    if saved and saved["lineage"] != lineage:
        raise StateError(
            f"Kafka no longer has the group that the state in {settings.state} belongs to; to "
            "go on from its model, pass that folder as --initial-model to a new group"
        )
