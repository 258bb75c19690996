"""A small neural network, as plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from broker.support.arrays import Floats


class Network(NamedTuple):
    """Dense layers with ReLU between them, as scikit-learn's `coefs_` and `intercepts_` give them."""

    weights: Sequence[Floats]
    biases: Sequence[Floats]

    def __call__(self, rows: Floats) -> Floats:
        """The last layer's values for each row. A classifier's are its logits, which a softmax makes probabilities."""
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            rows = np.maximum(rows @ weights + biases, 0)
        return rows @ self.weights[-1] + self.biases[-1]

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """The stored form, in half precision."""
        layers = enumerate(zip(self.weights, self.biases, strict=True))
        return {f"{name}.{depth}": np.vstack(layer).astype(np.float16) for depth, layer in layers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], name: str) -> Self:
        count = sum(key.rpartition(".")[0] == name for key in arrays)
        layers = [arrays[f"{name}.{depth}"].astype(np.float32) for depth in range(count)]
        return cls([layer[:-1] for layer in layers], [layer[-1] for layer in layers])
