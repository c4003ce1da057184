"""`POST /predict`: scores from the latest copy of the model. Nothing is learned."""

from typing import Any

import msgspec

from stream_logit.features.frames import Prepared
from stream_logit.models.learner import Learner
from stream_logit.service.score_table import score_columns
from stream_logit.streams.decoding.json_records import parse_json

MAX_BODY_BYTES = 8 << 20
MAX_EVENTS = 10_000


class RequestError(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def predict(scorer: Learner[Any], body: bytes, explain: bool) -> bytes:
    """One score for a JSON object, or a list of them for a list."""
    request = _parse(body)
    is_list = isinstance(request, list)
    events = request if is_list else [request]
    if len(events) > MAX_EVENTS:
        raise RequestError(413, f"a request may hold {MAX_EVENTS:,} events, not {len(events):,}")

    def refusal(place: int, cause: object) -> RequestError:
        return RequestError(422, f"event {place}: {cause}" if is_list else str(cause))

    for place, event in enumerate(events):
        if not isinstance(event, dict):
            raise refusal(place, "an event must be a JSON object")
    prepared = scorer.prepare(events)
    scores = scorer.score_and_learn(prepared)
    if scores.rejected:
        raise refusal(*min(scores.rejected.items(), key=lambda item: item[0]))

    answers = _rows(score_columns(scores), len(events))
    for answer, features in zip(answers, prepared.events if explain else (), strict=False):
        x: Any = Prepared([features])
        answer["explanation"] = scorer.explain_one(x)
        answer["fields"] = scorer.explained_fields(x)
    for place, name, detail in prepared.odd_values:
        answers[place].setdefault("odd_values", {})[name] = detail
    return msgspec.json.encode(answers if is_list else answers[0])


def _parse(body: bytes) -> Any:
    try:
        return parse_json(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(400, f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise RequestError(400, "the body is nested too deeply") from None


def _rows(columns: dict[str, Any], size: int) -> list[dict[str, Any]]:
    cells = [_rows(c, size) if isinstance(c, dict) else c.tolist() for c in columns.values()]
    rows = zip(*cells, strict=True) if cells else [()] * size
    return [dict(zip(columns, row, strict=True)) for row in rows]
