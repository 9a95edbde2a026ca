import pytest
import torch
from torch.nn import functional

from harness.training.whitening import fit_whitening


def test_whitening_keeps_the_identity_and_drops_stronger_noise():
    torch.manual_seed(0)
    identity = torch.randn(2000, 1, 3).expand(-1, 2, -1) * torch.tensor([1, 5, 0.5])
    pairs = (
        torch.cat([identity, 4 * torch.randn(2000, 2, 5)], dim=2) @ torch.linalg.qr(torch.randn(8, 8)).Q + 7
    )
    first, second = functional.linear(pairs, **fit_whitening(pairs, 3)).unbind(1)
    assert functional.cosine_similarity(first, second).mean() > 0.95
    assert first.T.cov().numpy() == pytest.approx(torch.eye(3).numpy(), abs=0.1)
