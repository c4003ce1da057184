"""Jan Drugowitsch's `vb_logit_fit_iter` from VBLinLogit, for people who come from MATLAB."""

import numpy as np
from numpy.typing import ArrayLike

from stream_logit.arrays import Floats
from stream_logit.models import storage
from stream_logit.models.fit import calls
from stream_logit.native import symmetric
from stream_logit.native.pins import by_address


def vb_logit_fit_iter(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, Floats, float]:
    """One pass of the Jaakkola–Jordan update over the rows of X, whose labels y are -1 or 1.

    The prior is N(0, I/D) for D columns, and there is no intercept. Returns the posterior's mean,
    its covariance, the inverse of that, and the covariance's log determinant.

    >>> w, V, invV, logdetV = vb_logit_fit_iter([[1.0, 2.0], [1.0, -2.0]], [1, -1])
    >>> bool(w[1] > 0), np.allclose(V @ invV, np.eye(2))
    (True, True)
    """
    rows, labels = np.array(X, np.float64, order="C"), np.ravel(y)
    if rows.ndim != 2 or not rows.shape[1] or len(rows) != len(labels):
        raise ValueError(f"X must have a row for each of {len(labels)} labels, not {rows.shape}")
    if not (np.abs(rows) < 1e100).all():
        row, column = np.argwhere(~(np.abs(rows) < 1e100))[0]
        raise ValueError(f"X[{row}, {column}] is {rows[row, column]}; the limit is 1e100")
    if not np.isin(labels, [-1, 1]).all():
        raise ValueError(f"labels must be -1 or 1, not {labels[~np.isin(labels, [-1, 1])][0]}")

    size, block = rows.shape[1], storage.new_block(rows.shape[1])
    mean, curvatures = np.zeros(len(block.z)), np.empty(len(rows))
    matrix = symmetric.from_squares(np.eye(size) / size)
    calls.drugowitsch(
        np.pad(rows, [(0, 0), (0, len(mean) - size)]),
        (labels == 1).astype(np.int64),
        -size * np.log(size),
        mean,
        np.arange(size, dtype=np.uint32),
        matrix,
        curvatures,
        by_address(block),
    )
    covariance = symmetric.to_squares(matrix, size)
    precision = size * np.eye(size) + (rows.T * curvatures) @ rows
    return mean[:size], covariance, precision, float(np.linalg.slogdet(covariance).logabsdet)
