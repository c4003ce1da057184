"""The terms that a search looks at closely: the best bends, and the best products with parents.

A parent is part of a term in use, or a ramp of a strong input. Each search draws other ones.
"""

from collections import Counter
from itertools import combinations

import numpy as np

from stream_logit.arrays import Floats, Mask, diagonals
from stream_logit.features.rows import INTERCEPT
from stream_logit.features.terms import MOST_FACTORS
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models.terms.definitions import Term, as_factors
from stream_logit.models.terms.linearisation import Linearisation
from stream_logit.models.terms.ramps import Ramps

_BENDS, _PRODUCTS = 12, 32
_FIRST_BENDS, _FIRST_PRODUCTS = 6, 10  # While there is no term, as on most linear streams.
_PARTS, _SINGLE_PARENTS = 16, 12
_PARTNERS = 32  # Inputs that are tried with each parent.
_MOST_ALIKE = 6  # Products with one parent, or one partner.
_SCREENED_CLASSES = 12
_STRETCHES, _SLOW = 8, 0.1  # The share of its variance that lies between stretches of the window.


def propose(
    at: Linearisation, vocabulary: Vocabulary, generator: np.random.Generator
) -> list[Term]:
    places = np.flatnonzero(
        (at.block.inputs != INTERCEPT) & ~_is_slow(at.Z[: len(at.block.inputs)])
    )
    if not len(places):
        return []
    inputs = at.block.inputs[places]
    is_numeric = vocabulary.is_numeric(inputs)
    ramps = Ramps(at.sample, inputs, is_numeric, phase=generator.uniform(0.2, 0.8))
    classes = _draw(at.h.sum(axis=1), generator)[:_SCREENED_CLASSES]
    usual = at.sample.weights.mean()  # Heavy events would overflow single precision.
    r, h = ((errors[classes] / usual).astype(np.float32) for errors in (at.residuals, at.h))

    # An input may matter in a product though it has no effect alone, so each gets a chance.
    strength = (at.block.mean**2 * diagonals(at.H)).sum(axis=0)[places]
    ranked = _draw(strength + 0.02 * strength.mean(), generator)
    ranked = ranked[ramps.exists[ranked].any(axis=1)]
    parents = _parents(ramps, ranked, is_numeric, at.block.terms, generator)
    partners = np.isin(np.arange(len(inputs)), ranked[:_PARTNERS])

    count = _PRODUCTS if at.block.terms else _FIRST_PRODUCTS
    proposed = _bends(ramps, is_numeric, r, h)[: _BENDS if at.block.terms else _FIRST_BENDS]
    if parents:
        heights = at.sample.heights(as_factors(parents), np.float32)
        proposed += _products(
            ramps, parents, partners, is_numeric, *ramps.screen(heights, r, h, partners), count
        )
    return [term for term in dict.fromkeys(proposed) if term not in at.block.terms]


def _is_slow(Z: Floats) -> Mask:
    """An input that mostly changes with time, such as a clock, cannot be told from drift."""
    stretches = Z[:, Z.shape[1] % _STRETCHES :].reshape(len(Z), _STRETCHES, -1)
    between = stretches.mean(axis=2).var(axis=1)
    return between > _SLOW * (np.einsum("ij,ij->i", Z, Z) / Z.shape[1] - Z.mean(axis=1) ** 2)


def _draw(weights: Floats, generator: np.random.Generator) -> np.ndarray:
    """A random order, in which the heavy tend to come first."""
    return np.argsort(generator.exponential(size=len(weights)) / (weights + 1e-12), kind="stable")


def _bends(ramps: Ramps, is_numeric: Mask, r: Floats, h: Floats) -> list[Term]:
    scores, knots = ramps.screen(np.ones_like(r[:1]), r, h, is_numeric)
    best, numbers = np.argsort(-scores[:, 0], kind="stable"), np.flatnonzero(is_numeric)
    return [(ramps.ramp(numbers[j], *knots[j, 0]),) for j in best[:_BENDS] if scores[j, 0]]


def _parents(
    ramps: Ramps,
    ranked: np.ndarray,
    is_numeric: Mask,
    held: list[Term],
    generator: np.random.Generator,
) -> list[Term]:
    """Half of the ramps span their input's whole range."""
    singles, counts = [], ramps.exists.sum(axis=1).tolist()
    chances = generator.random((_SINGLE_PARENTS, 4)).tolist()
    for j, (whole, first, second, falls) in zip(
        np.resize(ranked, _SINGLE_PARENTS * bool(len(ranked))), chances, strict=False
    ):
        start = 0 if whole < 0.5 else int(first * counts[j])
        end = counts[j] if whole < 0.5 else start + 1 + int(second * (counts[j] - start))
        knots = (end, start) if falls < 0.5 and is_numeric[j] else (start, end)
        singles.append((ramps.ramp(j, *knots),))
    sizes = range(1, MOST_FACTORS)
    parts = list(
        dict.fromkeys(part for term in held for n in sizes for part in combinations(term, n))
    )
    drawn = generator.permutation(len(parts))[:_PARTS]
    return list(dict.fromkeys(singles + [parts[i] for i in drawn]))


def _products(
    ramps: Ramps,
    parents: list[Term],
    partners: Mask,
    is_numeric: Mask,
    scores: Floats,
    knots: np.ndarray,
    count: int,
) -> list[Term]:
    products: list[Term] = []
    places, uses = np.flatnonzero(partners).tolist(), Counter[int | Term]()
    for flat in np.argsort(-scores, axis=None, kind="stable")[: 8 * count].tolist():
        i, p = divmod(flat, len(parents))
        j, parent = places[i], parents[p]
        if len(products) == count or not scores[i, p]:
            break
        is_repeat = not is_numeric[j] and any(ramp.input == ramps.inputs[j] for ramp in parent)
        if max(uses[j], uses[parent]) < _MOST_ALIKE and not is_repeat:
            uses.update([j, parent])
            products.append(tuple(sorted((*parent, ramps.ramp(j, *knots[i, p])))))
    return products
