"""When to search for terms, so that searches take a bounded share of a stream's time."""

import math

from stream_logit.models.kernels import window
from stream_logit.models.kernels.state import Bayes

_FIRST = 256
_GROWTH = 0.3
_USUAL_GAP, _LONGEST_GAP = 32_768, 163_840
_NEW_SHARE = 0.5
"""Of the window, between searches. Searching the same rare positives again finds only chance."""
_BACK_OFF, _LINEAR_BACK_OFF, _MOST_BACK_OFF = 1.25, 2.5, 5.0
_MOST_FAILURES = 8
_MOST_PENALTY = 3.0


def start(state: Bayes) -> None:
    totals, search = state.core.totals[0], state.window.search[0]
    totals["next_search"] = totals["learned"] + max(
        _GROWTH * min(totals["learned"], _USUAL_GAP), _FIRST
    )
    search["rate"], search["searched"], search["kept_before"] = (
        1.0,
        totals["learned"],
        search["kept"],
    )


def advance(state: Bayes, has_found: bool) -> None:
    """Each search that finds nothing lengthens the wait, and the more so on a linear stream."""
    search, learned = state.window.search[0], state.core.totals["learned"][0]
    search["searches"] += 1
    search["failures"] = 0 if has_found else min(search["failures"] + 1, _MOST_FAILURES)
    back_off = _BACK_OFF if state.core.terms.term_header["used"][0] else _LINEAR_BACK_OFF
    kept = (search["kept"] - search["kept_before"] + 1) / max(learned - search["searched"], 1)
    renewal = window.ROWS * search["rate"] / kept  # Events, if all were considered.
    gap = min(_GROWTH * learned, max(_USUAL_GAP, _NEW_SHARE * renewal))
    gap = min(gap * min(back_off ** search["failures"], _MOST_BACK_OFF), _LONGEST_GAP)
    search["rate"] = min(renewal / gap, 1.0)  # Consider no more than will renew it by then.
    search["searched"], search["kept_before"] = learned, search["kept"]
    state.core.totals["next_search"] = learned + gap


def penalty(state: Bayes) -> float:
    """In nats, what a term must also gain on a long stream, as each search is one more chance."""
    gaps = state.core.totals["learned"][0] / _USUAL_GAP
    return min(math.log(max(gaps, 1.0)), _MOST_PENALTY)
