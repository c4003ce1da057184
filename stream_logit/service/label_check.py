"""Whether late labels can be what the user meant."""

from collections import Counter

from stream_logit.errors import StreamLogitError
from stream_logit.features.events import EventReader
from stream_logit.features.schema import folded
from stream_logit.service.settings import Settings
from stream_logit.streams.decoding.missing_fields import clues
from stream_logit.streams.files.source import FileSource

_FEWEST_UNMATCHED = 100
_FEWEST_SILENT = 5000
"""Fewer events may all lack a label by chance, where only rare positives get one."""
_FEWEST_LATE, _LATE_SHARE = 20, 0.1


def missing_field(settings: Settings, labels: EventReader) -> str | None:
    """What all the records so far lack, on a source of labels."""
    names = labels.fields_seen
    for option, name in [("label", settings.schema.label), ("id", settings.schema.id)]:
        if names and folded(name) not in labels.named_seen:
            return (
                f"no record of --labels has the {option} field {name!r}; rename theirs, or pass "
                f"--{option}{clues(name, names, labels.root_seen)}"
            )
    return None


def check_file(settings: Settings, labels: FileSource) -> None:
    """Read as far as it takes to be sure, and raise if no label of it could be joined."""
    problem = None
    for _ in labels.look_ahead():
        if not (problem := missing_field(settings, labels.decoder)):
            return
    if problem:
        raise StreamLogitError(problem)


def unmatched_ids(settings: Settings, outcomes: Counter[str]) -> str | None:
    if _matched(outcomes) or outcomes["duplicate"] or outcomes["unmatched"] < _FEWEST_UNMATCHED:
        return None
    return (
        f"none of {outcomes['unmatched']:,} labels has met an event; check that both spell "
        f"their {settings.schema.id!r} alike, letter case included"
    )


def absent_labels(outcomes: Counter[str]) -> str | None:
    silent = outcomes["expired"] + outcomes["negative"]
    if _matched(outcomes) or silent < _FEWEST_SILENT:
        return None
    return (
        f"none of {silent:,} events has met a label within its wait; check --labels, --label "
        "and --id"
    )


def short_wait(settings: Settings, outcomes: Counter[str]) -> str | None:
    late, matched = outcomes["late"], _matched(outcomes)
    if late < max(_FEWEST_LATE, _LATE_SHARE * matched):
        return None
    is_biased = settings.unlabelled == "negative"
    result = "learned as negatives, which makes scores too low" if is_biased else "not learned"
    return (
        f"{late:,} of {matched:,} labels came after the wait, and their events were {result}; "
        "lengthen --label-wait"
    )


def _matched(outcomes: Counter[str]) -> int:
    return outcomes["joined"] + outcomes["early"] + outcomes["late"]
