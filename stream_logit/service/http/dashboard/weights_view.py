"""The weights that one reader of the page has asked for."""

import collections
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features.names import Name
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.learner import Learner
from stream_logit.monitoring import history
from stream_logit.monitoring.capacity import WATCHED_CLASSES
from stream_logit.monitoring.catalogue import Catalogue, Weight
from stream_logit.monitoring.estimates import DEVIATIONS
from stream_logit.monitoring.input_statistics import Statistics
from stream_logit.monitoring.names import printable, valid
from stream_logit.monitoring.snapshot import Snapshot

Json = dict[str, Any]

_ROWS, _ROWS_PER_FIELD = 50, 5
_CHARTED_AT_FIRST, _MOST_CHARTED = 5, 8
_CATEGORIES_IN_DETAIL = 12
_LONG_TAIL = 6
"""A number has one if its range is this many times the way from its low end to its mean."""


class Query(msgspec.Struct):
    search: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    label: str | None = None
    charted: Annotated[list[int], msgspec.Meta(max_length=_MOST_CHARTED)] | None = None
    """By column, like `opened`. None leaves the choice to us."""
    opened: int | None = None


class WeightsView:
    """`model` is the published copy. Only what the snapshot does not hold is read from it."""

    def __init__(self, snapshot: Snapshot, model: Learner[Any], query: Query) -> None:
        self._snapshot, self._model, self._query = snapshot, model, query
        self._catalogue = Catalogue(model, snapshot.inputs, snapshot.reference_weights)
        self._labels = snapshot.classes[:WATCHED_CLASSES] if model.multiclass else ()
        alarmed = [printable(a.label) for a in reversed(snapshot.alarms) if a.label is not None]
        choices = [query.label, *alarmed, *self._labels]
        self._label = next((label for label in choices if label in self._labels), None)
        self._held = {w.column: w for w in snapshot.weights if w.label == self._label}
        self._marks = self._find_marks()

    def as_json(self) -> Json:
        query, top = self._query, self._ranked(list(self._held.values()))
        usual = _few_per_field(top)
        listed, found = usual, None
        charted = self._first_charted(listed) if query.charted is None else query.charted
        if query.search:
            columns, found = self._catalogue.search(query.search, _ROWS)
            listed = self._ranked(self._weights(columns))
            listed.sort(key=lambda weight: weight.feature.lower() != query.search.lower())
        opened = self._weights([] if query.opened is None else [query.opened])
        return {
            "labels": self._labels,
            "label": self._label,
            "search": query.search,
            "found": found,
            "shares_weights": self._model.vocabulary.is_full,
            "largest": max(
                (abs(w.shown_mean * w.scale) for w in [*usual, *listed] if w.kind != "intercept"),
                default=0.0,
            ),
            "groups": self._groups(listed, [] if query.search else top),
            "charted": self._with_past(self._weights(charted)),
            "opened": self._detail(opened[0]) if opened else None,
        }

    def _weights(self, columns: list[int]) -> list[Weight]:
        if missing := [column for column in columns if column not in self._held]:
            found = self._catalogue.weights(missing)
            self._held |= {w.column: w for w in found if w.label == self._label}
        return [self._held[column] for column in columns if column in self._held]

    def _find_marks(self) -> dict[tuple[bool, str], str]:
        """By whether it is of an input, and by name. An alarm's kind is its first feature's."""
        news = [
            alarm
            for alarm in self._snapshot.news
            if alarm.feature is not None
            and (alarm.label is None or printable(alarm.label) == self._label)
        ]
        marks = {(True, valid(name)): "changed" for alarm in news for name in alarm.others}
        marks |= {(True, valid(gap.field)): "missing" for gap in self._snapshot.gaps}
        return marks | {(a.kind != "weight", valid(a.feature)): a.kind for a in news}

    def _mark(self, weight: Weight) -> str | None:
        of_input = self._marks.get((True, weight.feature)) if weight.kind == "number" else None
        return self._marks.get((False, weight.feature), of_input)

    def _ranked(self, weights: list[Weight]) -> list[Weight]:
        """Marked ones come first, and the intercept last."""

        def rank(w: Weight) -> tuple[bool, bool, float]:
            is_marked = self._mark(w) or (True, w.field) in self._marks
            return not is_marked, w.kind == "intercept", -w.importance

        return sorted(weights, key=rank)

    def _first_charted(self, listed: list[Weight]) -> list[int]:
        alarmed = [
            j for alarm, j in self._snapshot.alarmed_columns().items() if alarm.kind == "weight"
        ]
        top = [weight.column for weight in listed if weight.kind != "intercept"]
        return [*dict.fromkeys([*alarmed[-1:], *top])][:_CHARTED_AT_FIRST]

    def _groups(self, listed: list[Weight], known: list[Weight]) -> list[Json]:
        """A field's categories stand together, where the first of them would.

        A number that may be null is a field too, and only its own row gets its mark.
        """
        numbers = {weight.feature for weight in listed if weight.kind == "number"}
        groups = collections.defaultdict(list)
        for weight in listed:
            groups[weight.column if weight.field is None else weight.field].append(weight)
        sizes = collections.Counter(weight.field for weight in known)
        return [
            {
                "field": (field := weights[0].field),
                "mark": self._marks.get((True, field)) if field and field not in numbers else None,
                "has_more": field is not None and sizes[field] > len(weights),
                "rows": [*map(self._row, weights)],
            }
            for weights in groups.values()
        ]

    def _row(self, weight: Weight) -> Json:
        return {
            "column": weight.column,
            "kind": weight.kind,
            "name": weight.feature,
            "field": weight.field,
            "mark": self._mark(weight),
            "is_contrast": weight.is_contrast,
            "mean": weight.shown_mean,
            "margin": None if weight.shown_std is None else DEVIATIONS * weight.shown_std,
            "scale": weight.scale,
        }

    def _with_past(self, weights: list[Weight]) -> list[Json]:
        """A weight that was not recorded at the time of the reference takes its past from that."""
        snapshot, rows = self._snapshot, []
        events = np.array([point.events for point in snapshot.history])
        for weight, (means, stds) in zip(
            weights, history.past(snapshot.history, weights), strict=True
        ):
            is_known = ~np.isnan(means)
            past = np.column_stack([events, means, DEVIATIONS * stds])[is_known].tolist()
            row = self._row(weight)
            past = past or [[snapshot.events, row["mean"], row["margin"]]]
            then = snapshot.events - (snapshot.reference_age or 0)
            if weight.movement is not None and weight.kind != "term" and 0 <= then < past[0][0]:
                past.insert(0, [then, weight.shown_mean - weight.movement, None])
            rows.append(row | {"past": past})
        return rows

    def _detail(self, weight: Weight) -> Json:
        vocabulary, column = self._model.vocabulary, np.array([weight.column], np.int32)
        (detail,) = self._with_past([weight])
        if weight.kind in ("intercept", "term") or weight.column >= len(vocabulary):
            return detail
        (key,), (values,) = vocabulary.event_keys(column), self._snapshot.inputs.of(column)
        detail["terms"] = [*map(self._row, self._weights(self._catalogue.terms_with(key)))]
        if weight.kind == "category":
            return detail | self._among_categories(weight)
        if isinstance(self._model, BayesianLearner):
            detail["effect"] = self._effect(key)
            if values and (knee := _knee(detail["effect"]["values"], values)):
                usual = np.arcsinh(np.array(detail["effect"]["values"]) / knee)
                spread = knee * np.sinh(np.linspace(usual[0], usual[-1], len(usual)))
                detail["effect"] = self._effect(key, spread) | {"knee": knee}
        return detail | {"values": values and values._asdict()}

    def _effect(self, key: Name, values: Floats | None = None) -> Json:
        assert isinstance(self._model, BayesianLearner)
        effect = self._model.effect(key, values)
        if self._label is not None:
            effect = [*effect.values()][self._labels.index(self._label)]
        return {name: part.tolist() for name, part in vars(effect).items()}

    def _among_categories(self, weight: Weight) -> Json:
        share = {"share": weight.events / max(self._model.n_learned, 1), "events": weight.events}
        if weight.field is None:
            return share
        commonest, count = self._catalogue.peers(weight.column, _CATEGORIES_IN_DETAIL)
        peers = self._weights([*dict.fromkeys([*commonest, weight.column])])
        peers.sort(key=lambda peer: peer.shown_mean)
        return share | {"categories": count, "peers": [*map(self._row, peers)]}


def _knee(usual: list[float], values: Statistics) -> float | None:
    """For a long-tailed number, the value below which its axis is linear and above which log."""
    low, high = usual[0], usual[-1]
    if values.is_flag or not (0 <= low < values.mean < low + (high - low) / _LONG_TAIL):
        return None
    return low or values.mean / 10


def _few_per_field(ranked: list[Weight]) -> list[Weight]:
    seen: collections.Counter[str | None] = collections.Counter()
    kept = []
    for weight in ranked:
        seen[weight.field] += 1
        if weight.field is None or seen[weight.field] <= _ROWS_PER_FIELD:
            kept.append(weight)
    return kept[:-1][:_ROWS] + kept[-1:]  # The last is the intercept.
