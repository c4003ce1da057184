"""`POST /predict`: scores from the latest copy of the model. Nothing is learned."""

from typing import Any

import msgspec

from stream_logit.service.published import Scorer
from stream_logit.service.score_table import score_columns

MAX_BODY_BYTES = 8 << 20
MAX_EVENTS = 10_000


class RequestError(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def predict(scorer: Scorer, body: bytes, explain: bool) -> bytes:
    """One score for a JSON object, or a list of them for a list."""
    request = _parse(body)
    is_list = isinstance(request, list)
    events = request if is_list else [request]
    if len(events) > MAX_EVENTS:
        raise RequestError(413, f"a request may hold {MAX_EVENTS:,} events, not {len(events):,}")

    def refusal(place: int, cause: object) -> RequestError:
        return RequestError(422, f"event {place}: {cause}" if is_list else str(cause))

    features = []
    for place, event in enumerate(events):
        if not isinstance(event, dict):
            raise refusal(place, "an event must be a JSON object")
        try:
            features.append(scorer.decoder.features(event))
        except ValueError as error:
            raise refusal(place, error) from None
    scores = scorer.model.score_and_learn(features)
    if scores.rejected:
        raise refusal(*min(scores.rejected.items(), key=lambda item: item[0]))

    answers = _rows(score_columns(scores), len(events))
    for answer, x in zip(answers, features if explain else (), strict=False):
        answer["explanation"] = scorer.model.explain_one(x)
    return msgspec.json.encode(answers if is_list else answers[0])


def _parse(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(400, f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise RequestError(400, "the body is nested too deeply") from None


def _rows(columns: dict[str, Any], size: int) -> list[dict[str, Any]]:
    cells = [_rows(c, size) if isinstance(c, dict) else c.tolist() for c in columns.values()]
    return [{name: cell[i] for name, cell in zip(columns, cells, strict=True)} for i in range(size)]
