"""What the input tests keep of each field, and how they gather evidence in it."""

from stream_logit.arrays import Record
from stream_logit.monitoring.kernels import record
from stream_logit.monitoring.kernels.statistics import RULER
from stream_logit.native.compiling import subroutine

MISSING, ABSENT, NOVEL, MEAN, SPREAD, MIX = range(6)
"""The tests. The first three are on the share of events in which the field is so."""

LEVEL = RULER + (
    "shift squares distance values_seen mean_tests blocks dispersion "
    "distances_seen usual_distance spread_dispersion "
    "old_centre old_inverse_scale new_count new_mean new_squares "
    "log_centre log_variance log_count log_shift log_squares logs_seen log_blocks log_dispersion "
    "new_log_count new_log_shift "
)
"""What a number's tests of mean and spread keep, apart from their evidence."""
PROFILE = record(
    floats=LEVEL + "latest sampled rises falls past_events peak before after",
    integers="opened_at started_at last_seen last_novel calm_at found",
    counts=3,
    past_counts=3,
    evidence=3,
    level_evidence=6,
)

WARM_UP = 256
"""Values that a baseline gets before it is tested."""
THRESHOLD = 20.0
SUSPECT = THRESHOLD / 4
"""Above this evidence, a field's values are measured as its new level."""
UNDER_WAY = THRESHOLD / 2
"""Above this evidence, they stay out of its baseline."""

_MAX_STEP = 12.0
"""One block cannot raise an alarm alone, so a later one shows what a change has led to."""
_DISPERSION_SLACK = 0.5
_DISPERSION_BLOCKS = 64


@subroutine
def accumulated(evidence: float, step: float) -> float:
    """A CUSUM's next value."""
    return max(evidence + min(step, _MAX_STEP), 0.0)


@subroutine
def discount(dispersion: float, blocks: float) -> float:
    """Values that come in sessions, or wander, say less each. A few blocks may understate that."""
    return 1 / max(dispersion * (1 + 4 / max(blocks, 1.0)) - _DISPERSION_SLACK, 1.0)


@subroutine
def dispersion_with(dispersion: float, seen: float, blocks: float, is_tested: bool) -> float:
    """How much more blocks vary than they would if values were independent, with one more block."""
    if is_tested:  # A change that is under way must not pass for usual.
        seen = min(seen, 4 * max(dispersion, 1.0))
    return dispersion + (seen - dispersion) / min(blocks, _DISPERSION_BLOCKS)


@subroutine
def report(profile: Record, test: int, before: float, after: float) -> None:
    if not profile.found:
        profile.found = 1 + test
        profile.before = before
        profile.after = after
