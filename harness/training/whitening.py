"""Supervised whitening: a closed-form linear projection that is fitted to mated pairs."""

import torch
from torch import Tensor

_MIN_COMPONENT_COUNT = 512
# Added to each component's variance, as a fraction of the total, so that noise is not amplified.
_REGULARIZATION = 1e-4
_MIN_CORRELATION = 0.01


def fit_whitening(pairs: Tensor, output_size: int) -> dict[str, Tensor]:
    """Return the state of an `nn.Linear` with uncorrelated outputs, for features of shape (pair, 2, feature).

    The outputs are the directions with the highest mated correlation, which is also their variance.
    """
    mean = pairs.mean(dim=(0, 1))
    features = (pairs - mean).flatten(0, 1)
    component_count = min(max(output_size, _MIN_COMPONENT_COUNT), features.shape[1])
    _, singular_values, components = torch.svd_lowrank(features, component_count, niter=1)
    variances = singular_values.square() / len(features)
    whitening = components / (variances + _REGULARIZATION * variances.sum()).sqrt()
    first, second = (features @ whitening).view(len(pairs), 2, -1).unbind(1)
    covariance = first.T @ second / len(pairs)
    correlations, directions = torch.linalg.eigh((covariance + covariance.T) / 2)
    weight = (whitening @ directions * correlations.clamp(min=_MIN_CORRELATION).sqrt()).T[-output_size:]
    return {"weight": weight, "bias": -weight @ mean}
