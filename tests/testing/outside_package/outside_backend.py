"""A backend from another package. It has one good kernel of its own, one fault and one gap."""

import numpy as np

from convref_backends.numpy_im2col import NumpyBackend


class OutsideBackend(NumpyBackend):
    def _negate(self, x):
        return np.multiply(x, -1)

    def _relu(self, x):
        return np.where(x > 0, x, 0)  # loses NaN

    def _tanh(self, x):
        raise NotImplementedError("no tanh yet")
