"""The logistic and softmax losses, row by row.

Margins have the shape (rows, outputs). One output is the binary model, where class 1 is the positive one;
K outputs are a softmax over K classes. Labels are class numbers.
"""

import numpy as np
from scipy.special import expit, log_softmax, softmax

_SIGNS = np.array([-1.0, 1.0])  # of the negative and the positive class


def outputs_for(classes: int) -> int:
    return 1 if classes == 2 else classes


def predictions(margins: np.ndarray) -> np.ndarray:
    """The probability of each output's class: (rows, outputs)."""
    return expit(margins) if margins.shape[1] == 1 else softmax(margins, axis=1)


def class_probabilities(margins: np.ndarray) -> np.ndarray:
    """The probability of each class: (rows, classes)."""
    return expit(margins * _SIGNS) if margins.shape[1] == 1 else softmax(margins, axis=1)


def loss_and_gradient(margins: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and its derivative by the margins.

    Binary, with y in {-1, +1} and z = wᵀx:  log(1 + exp(-y z))  and  [σ(y z) − 1] y.
    Softmax:  −log p_y  and  p_k − [k = y].
    """
    if margins.shape[1] == 1:
        y = 2.0 * labels[:, None] - 1.0
        yz = y * margins
        losses = np.log1p(np.exp(-np.abs(yz))) - np.minimum(yz, 0.0)
        return losses[:, 0], np.expm1(-losses) * y  # σ(yz) = exp(−loss), and expm1 keeps the digits near zero
    log_p = log_softmax(margins, axis=1)
    own = (np.arange(len(labels)), labels)
    gradients = np.exp(log_p)
    gradients[own] -= 1.0
    return -log_p[own], gradients


def hessian_diagonal(margins: np.ndarray) -> np.ndarray:
    """The loss's second derivative by each margin, p (1 − p)."""
    p = predictions(margins)
    return p * (1.0 - p)


def hessian_product(p: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Each row's Hessian by its margins, times `change`. `p` is the rows' `predictions`."""
    return p * (1.0 - p) * change if p.shape[1] == 1 else p * (change - (p * change).sum(axis=1, keepdims=True))


def constant_margins(class_weights: np.ndarray) -> np.ndarray:
    """The margins of the best constant, given each class's total weight."""
    logs = np.log(np.maximum(class_weights, class_weights.sum() * 1e-12))
    return logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()
