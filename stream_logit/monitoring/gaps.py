"""Fields that went missing and have stayed so. The drift tests soon take that for usual."""

from typing import NamedTuple

from numpy.typing import NDArray

from stream_logit.arrays import Record
from stream_logit.features.names import Name
from stream_logit.monitoring.kernels.profiles import ABSENT, MISSING, UNDER_WAY

_TESTS = [MISSING, ABSENT]


class Gap(NamedTuple):
    field: Name
    event: int
    """That at which it was found."""
    before: float
    share: float
    """Of events with no value in the field."""


class Gaps:
    """By the place of the field's profile. A gap is over once it has closed by half."""

    def __init__(self) -> None:
        self._gaps: dict[int, Gap] = {}

    def note(self, place: int, profile: Record, field: Name, event: int) -> None:
        """Call it before the profile of a field that has changed starts afresh."""
        if profile["evidence"][_TESTS].max() <= UNDER_WAY:
            return
        before = _share(profile, 0.0)
        is_measured = profile["found"] - 1 in _TESTS
        share = min(before + profile["after"] - profile["before"], 1.0) if is_measured else 1.0
        if (earlier := self._gaps.get(place)) and _lasts(earlier, profile):
            event, before = earlier.event, earlier.before
        self._gaps[place] = Gap(field, event, before, float(share))

    def lasting(self, profiles: NDArray) -> tuple[Gap, ...]:
        """With their present shares."""
        return tuple(
            gap._replace(share=_share(profiles[place], gap.share))
            for place, gap in self._gaps.items()
            if _lasts(gap, profiles[place])
        )

    def to_state(self) -> list[list]:
        return [[place, *gap] for place, gap in self._gaps.items()]

    def restore(self, state: list[list]) -> None:
        self._gaps = {place: Gap(*gap) for place, *gap in state}


def _lasts(gap: Gap, profile: Record) -> bool:
    return 2 * _share(profile, gap.share) > gap.before + gap.share


def _share(profile: Record, otherwise: float) -> float:
    """A field that has not come since its profile started afresh has no past."""
    events = profile["past_events"]
    return min(float(profile["past_counts"][_TESTS].sum() / events), 1.0) if events else otherwise
