"""The Bayesian learners."""

import math
import numbers
import random
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from stream_logit.models import intervals, storage, tiling
from stream_logit.models.heads import Binary, Softmax
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.bayes import LOGITS
from stream_logit.models.kernels.links import LARGEST_LOGIT
from stream_logit.models.kernels.priors import INTERCEPT_PRIOR, WEIGHT_PRIOR
from stream_logit.models.kernels.state import INTERCEPT, Bayes, Floats
from stream_logit.models.learner import Learner
from stream_logit.models.options import check_choice, check_count, check_number
from stream_logit.models.posterior import Posterior
from stream_logit.models.scores import Label
from stream_logit.models.tables import Batch
from stream_logit.models.values import Features
from stream_logit.persistence.archive import State

Forgetting = Literal["auto"] | float | None


class BayesianLearner(Learner[Bayes]):
    """A Gaussian belief over the weights of each logit."""

    def __init__(
        self,
        prior_variance: float | None = None,
        fit_intercept: bool = True,
        forgetting: Forgetting = "auto",
        seed: int | None = None,
        block_size: int = 128,
    ) -> None:
        if prior_variance is not None:
            check_number("prior_variance", prior_variance, above=0)
        if isinstance(forgetting, str):
            check_choice("forgetting", forgetting, ["auto"])
        elif forgetting is not None:
            check_number("forgetting", forgetting, at_least=0, below=1)
        if not isinstance(seed, numbers.Integral | None):
            raise ValueError(f"seed must be an integer or None, not {seed!r}")
        check_count("block_size", block_size)
        self.prior_variance = prior_variance
        self.forgetting = forgetting
        self.seed = seed
        self.block_size = block_size
        self._random = random.Random(seed if seed is None else int(seed))
        super().__init__(raw=prior_variance is not None, fit_intercept=fit_intercept)

        intercept_prior = prior_variance or INTERCEPT_PRIOR
        self._state.groups["prior"][INTERCEPT] = intercept_prior
        belief = self._state.belief
        belief["block_size"] = block_size + fit_intercept
        belief["adaptive"] = forgetting == "auto"
        belief["rate"] = 0.0 if isinstance(forgetting, str) else -math.log1p(-(forgetting or 0.0))
        if fit_intercept:
            belief["members"], self._state.core.columns["slot"][INTERCEPT] = 1, 0
            self._state.covariance[0, 0] = intercept_prior

    def fit(self, X: Batch, y: Any, w: Any = None) -> Self:
        """Start afresh from history, with a posterior that does not depend on the order of rows."""
        from stream_logit.models.history import fit_bayesian

        fitted = self.clone()
        fit_bayesian(fitted, X, y, w)
        self._become(fitted)
        return self

    @property
    def weights_std(self) -> Any:
        """The posterior standard deviation of each of `weights`."""
        table = self.weight_table()
        assert table.std is not None
        return self._by_name(table.names[1:], table.std[1:])

    @property
    def forgetting_rate(self) -> float:
        """The share of the way back to the prior that variances now go with each event."""
        return -math.expm1(-self._state.belief["rate"][0])

    @property
    def posteriors(self) -> list[Posterior]:
        """The belief for each output, in the user's units."""
        columns, state = self._block(), self._state
        scale = self._per_unit(columns)
        shift = -state.core.columns["origin"][columns] * scale
        names = self.vocabulary.names(columns)
        return [
            Posterior(
                names,
                state.core.mean[k, columns],
                tiling.square(state.covariance[k], len(columns)),
                scale,
                shift,
            )
            for k in range(self._outputs)
        ]

    def _covariances(self, slots: NDArray[np.int32], others: NDArray[np.int32]) -> Floats:
        return tiling.entries(self._state.covariance[: self._outputs], slots, others)

    def _block(self) -> NDArray[np.int32]:
        return self._state.members[: self._state.belief["members"][0]].astype(np.int32)

    def _standard_weights(self, columns: NDArray[np.int32]) -> tuple[Floats, Floats]:
        variances = np.empty((len(columns), self._outputs))
        calls.variances(self._state, columns, variances)
        return self._state.core.mean[: self._outputs, columns].T, variances

    def _intercept(self) -> tuple[Floats, Floats]:
        columns, z = self._raw_zero()
        mean, variances = self._standard_weights(columns)
        slots = self._state.core.columns["slot"][columns]
        inside, seats = slots >= 0, slots[slots >= 0]
        block = self._covariances(seats[:, None], seats)
        variance = block @ z[inside] @ z[inside] + z[~inside] ** 2 @ variances[~inside]
        return z @ mean, np.maximum(variance, 0.0)

    def _logits(self, x: Features) -> list[tuple[float, float]]:
        """The mean and standard deviation of each."""
        out = np.empty(2 * self._outputs)
        self._step_one(x, LOGITS, 0.0, out)
        return [(mean, math.sqrt(variance)) for mean, variance in out.reshape(-1, 2).tolist()]

    def _draw_logits(self, x: Features) -> Floats:
        return np.array([self._random.gauss(*logit) for logit in self._logits(x)])

    def _allocate(self, capacity: storage.Capacity) -> Bayes:
        prior = self.prior_variance or WEIGHT_PRIOR
        return storage.new_bayes(capacity, self.block_size + self.fit_intercept, prior, self._raw)

    def to_state(self) -> State:
        state, (version, words, gaussian) = super().to_state(), self._random.getstate()
        arrays = state["arrays"]
        arrays["covariance"] = tiling.square(arrays["covariance"], len(arrays["members"]))
        return state | {"random": [version, np.array(words, np.uint32), gaussian]}

    def _restore(self, state: State) -> None:
        tiles = tiling.cut(state["arrays"]["covariance"])
        super()._restore(state | {"arrays": state["arrays"] | {"covariance": tiles}})
        version, words, gaussian = state["random"]
        self._random.setstate((version, tuple(words.tolist()), gaussian))


class BayesianLogisticRegression(BayesianLearner, Binary[Bayes]):
    """Logistic regression with a Gaussian posterior, updated by one Sherman–Morrison step an event.

    An event costs time in proportion to the square of the block's size, plus its own features.

    Parameters
    ----------
    prior_variance
        None suits values in any unit. A number is that isotropic prior on the raw values.
    fit_intercept
        Whether the logit has a constant term.
    forgetting
        "auto" forgets only while the weights keep moving. A number is the share of the way back
        to the prior that variances go with each event. None never forgets.
    update
        "rvga" (Lambert, Bonnabel and Bach, 2022), or the "jaakkola" bound, which grows certain
        too early when positives are rare or the signal is strong.
    seed
        For `sample_proba_one`.
    block_size
        How many features have a full covariance. The rest have a variance each.

    Examples
    --------
    >>> model = BayesianLogisticRegression()
    >>> for _ in range(50):
    ...     model.learn_one({"amount": 950.0, "country": "NO"}, True)
    ...     model.learn_one({"amount": 12.5, "country": "NO"}, False)
    >>> model.predict_one({"amount": 800.0, "country": "SE"})
    True
    >>> sorted(model.weights)
    ['amount', 'country=NO']
    """

    name = "bayes"

    def __init__(
        self,
        prior_variance: float | None = None,
        fit_intercept: bool = True,
        forgetting: Forgetting = "auto",
        update: Literal["rvga", "jaakkola"] = "rvga",
        seed: int | None = None,
        block_size: int = 128,
    ) -> None:
        check_choice("update", update, ["rvga", "jaakkola"])
        self.update = update
        super().__init__(prior_variance, fit_intercept, forgetting, seed, block_size)
        self._state.belief["jaakkola"] = update == "jaakkola"

    @property
    def posterior(self) -> Posterior:
        return self.posteriors[0]

    def predict_interval_one(self, x: Features, level: float = 0.95) -> tuple[float, float]:
        """The central credible interval on the probability of the positive class."""
        low, high = intervals.probability_interval(*self._logits(x)[0], level)
        return float(low), float(high)

    def sample_proba_one(self, x: Features) -> dict[bool, float]:
        """The probabilities under one draw from the posterior, for Thompson sampling."""
        p = float(intervals.sigmoid(self._draw_logits(x)[0]))
        return {False: 1 - p, True: p}

    def _read_scores(self, out: Floats) -> tuple[Floats, Floats]:
        return super()._read_scores(out)[0], out[:, 1:]


class BayesianSoftmaxRegression(BayesianLearner, Softmax[Bayes]):
    """Multinomial regression with a Gaussian posterior for each class, updated by moment matching.

    Classes are strings or integers, and join as they appear. The parameters, and the cost for each
    class, are those of `BayesianLogisticRegression`.

    Examples
    --------
    >>> model = BayesianSoftmaxRegression()
    >>> for _ in range(50):
    ...     for celsius, weather in [(-5, "snow"), (9, "rain"), (24, "sun")]:
    ...         model.learn_one({"celsius": celsius}, weather)
    >>> model.predict_one({"celsius": 27})
    'sun'
    """

    name = "bayes-softmax"

    def sample_proba_one(self, x: Features) -> dict[Label, float]:
        """The probabilities under one draw from the posterior, for Thompson sampling."""
        logits = self._draw_logits(x)
        odds = np.exp(np.maximum(logits - logits.max(initial=-math.inf), -LARGEST_LOGIT))
        return self._by_class((odds / odds.sum()).tolist())
