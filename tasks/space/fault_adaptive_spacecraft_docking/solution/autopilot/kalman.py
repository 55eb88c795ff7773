"""The Kalman filter behind both navigation and identification."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Estimate(NamedTuple):
    """Real or complex. A mean with several columns is several filters that share a covariance."""

    mean: Array
    covariance: Array

    def predicted(self, transition: Array, drive: Array, noise: Array) -> "Estimate":
        return Estimate(
            transition.dot(self.mean) + drive,
            transition.dot(self.covariance).dot(transition.conj().T) + noise,
        )

    def variance(self, row: Array) -> float:
        """Of the quantity `row @ state`."""
        return float(row.dot(self.covariance).dot(row).real)

    def corrected(self, row: Array, innovation: complex | Array, noise: float) -> "Estimate":
        """After measuring `row @ state`, with variance `noise`, as `innovation` above its mean."""
        shared = self.covariance.dot(row)
        gain = shared / (row.dot(shared).real + noise)
        return Estimate(
            self.mean + np.multiply.outer(gain, innovation),
            self.covariance - np.multiply.outer(gain, shared.conj()),
        )
