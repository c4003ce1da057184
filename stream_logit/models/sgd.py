"""The learners that keep a point estimate, by stochastic gradient descent."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from stream_logit.models import storage
from stream_logit.models.heads import Binary, Softmax
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import ADAGRAD, CONSTANT, INVERSE_SQRT, Floats, Sgd
from stream_logit.models.learner import Learner
from stream_logit.models.options import check_choice, check_count, check_number
from stream_logit.models.tables import Batch

# Each schedule's code, and its learning rate unless one is given.
_SCHEDULES = {
    "adagrad": (ADAGRAD, 0.2),
    "constant": (CONSTANT, 0.01),
    "inverse_sqrt": (INVERSE_SQRT, 0.5),
}


class SGDLearner(Learner[Sgd]):
    """Descends the mean negative log-likelihood plus l2/2 times the squared weights, from zero."""

    def __init__(
        self,
        learning_rate: float | None = None,
        schedule: Literal["adagrad", "constant", "inverse_sqrt"] = "adagrad",
        l2: float = 0.0,
        batch_size: int = 1,
        standardize: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        check_choice("schedule", schedule, list(_SCHEDULES))
        code, usual_rate = _SCHEDULES[schedule]
        rate = usual_rate if learning_rate is None else learning_rate
        check_number("learning_rate", rate, above=0)
        check_number("l2", l2, at_least=0)
        check_count("batch_size", batch_size)
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.l2 = l2
        self.batch_size = batch_size
        self.standardize = standardize
        super().__init__(raw=not standardize, fit_intercept=fit_intercept)
        settings = ["schedule", "learning_rate", "l2", "batch_size"]
        self._state.descent[settings] = code, rate, l2, batch_size

    def fit(
        self, X: Batch, y: Any, w: Any = None, solver: Literal["newton", "gd", "sgd"] = "newton"
    ) -> Self:
        """Start afresh from the optimum of the history. Every solver aims at the same one."""
        from stream_logit.models.history import fit_sgd

        check_choice("solver", solver, ["newton", "gd", "sgd"])
        fitted = self.clone()
        fit_sgd(fitted, X, y, w, solver)
        self._become(fitted)
        return self

    def _allocate(self, capacity: storage.Capacity) -> Sgd:
        return storage.new_sgd(capacity, self._raw)

    def _standard_weights(self, columns: NDArray[np.int32]) -> tuple[Floats, None]:
        mean = np.empty((len(columns), self._outputs))
        calls.decayed_weights(self._state, columns, mean)
        return mean, None


class SGDLogisticRegression(SGDLearner, Binary[Sgd]):
    """Logistic regression by stochastic gradient descent: θ ← θ + η(y − σ(θ·x))x.

    An event costs time in proportion to its own features.

    Parameters
    ----------
    learning_rate
        η. None takes one that suits the schedule.
    schedule
        "constant" keeps η, "inverse_sqrt" divides it by the root of the step's number, and
        "adagrad" by the root of each weight's own sum of squared gradients.
    l2
        Each step first multiplies the weights, but not the intercept, by 1 − η·l2.
    batch_size
        How many events make one step, along the mean of their gradients.
    standardize
        Whether to find each number's origin and unit, or take raw values.
    fit_intercept
        Whether the logit has a constant term.

    Examples
    --------
    >>> model = SGDLogisticRegression(0.1, schedule="constant", standardize=False)
    >>> model.learn_one({"a": 2.0}, True)
    >>> model.weights, model.intercept
    ({'a': 0.1}, 0.05)
    """

    name = "sgd"


class SGDSoftmaxRegression(SGDLearner, Softmax[Sgd]):
    """Multinomial regression by stochastic gradient descent: θₖ ← θₖ + η(1[y = k] − pₖ)x.

    Classes are strings or integers, and join as they appear. The parameters, and the cost for each
    class, are those of `SGDLogisticRegression`.

    Examples
    --------
    >>> model = SGDSoftmaxRegression()
    >>> for _ in range(20):
    ...     model.learn_one({"words": ["hei", "takk"]}, "no")
    ...     model.learn_one({"words": ["hello", "thanks"]}, "en")
    >>> model.predict_one({"words": ["takk"]})
    'no'
    """

    name = "sgd-softmax"
