"""What every learner notes of the columns that it has learned from."""

from stream_logit.features import units
from stream_logit.features.lexicon import NUMBERS, Lexicon
from stream_logit.models.kernels.state import Core, Scratch
from stream_logit.native.compiling import subroutine


@subroutine
def add_columns(core: Core, lexicon: Lexicon) -> None:
    """Set up a column for each new input. The arrays must have room."""
    totals = core.totals[0]
    while totals.columns < lexicon.features.header[0].size:
        group = core.columns[totals.columns].group = lexicon.groups[totals.columns]
        if group == NUMBERS and not core.scaler.header[0].raw:
            units.add_number(core.scaler, totals.columns)
        totals.columns += 1


@subroutine
def observe(core: Core, scratch: Scratch, i: int) -> bool:
    """Note entry i of the row, and tell whether its unit is due for a refit."""
    j, value, z = scratch.row.columns[i], scratch.row.values[i], scratch.row.z[i]
    core.columns[j].count += z != 0
    unit = units.unit_of(core.scaler, j)
    if units.is_usual(unit, value, z):
        return units.add_value(unit, value, z, 0)
    return core.scaler.places[j] != 0 and _observe_unusual(core, scratch, i)


@subroutine
def _observe_unusual(core: Core, scratch: Scratch, i: int) -> bool:
    j, value, logits = scratch.row.columns[i], scratch.row.values[i], scratch.logits
    unit = units.unit_of(core.scaler, j)
    clipped = units.clipped_part(unit, value)
    if clipped:
        gain = 0.0
        for k in range(core.totals[0].outputs):
            move = min(max(core.mean[k, j] * clipped, -1.0), 1.0)  # A quadratic holds that far.
            gain += move * (logits.gradients[k] - logits.shrinks[k] * move / 2)
        units.add_tail_gain(unit, gain)
    return units.observe(unit, value, scratch.row.z[i])
