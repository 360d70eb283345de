"""Adversarial training: a second head predicts age, and its gradient is reversed."""

import math

from torch import Tensor, nn
from torch.nn import functional

from cxrfair.training.batches import Images
from cxrfair.training.methods.base import Batch, Method


class Adversary(nn.Module):
    """A small network that learns at full rate, while its input learns to defeat it."""

    def __init__(self, inputs: int, outputs: int, strength: float, hidden_units: int) -> None:
        super().__init__()
        self.strength = strength
        self.layers = nn.Sequential(
            nn.Linear(inputs, hidden_units), nn.ReLU(), nn.Linear(hidden_units, outputs)
        )

    def forward(self, features: Tensor, progress: float) -> Tensor:
        weight = self.strength * math.tanh(5 * progress)  # The ramp of Ganin et al., 2016.
        # Equal to `features` going forward; scales the gradient by -weight going back.
        return self.layers(features.detach() - weight * (features - features.detach()))


class AgeAdversary(Method):
    continues_warmup = False

    def __init__(
        self, training: Images, feature_count: int, *, strength: float, hidden_units: int
    ) -> None:
        super().__init__(training, feature_count)
        self.adversary = Adversary(feature_count, 1, strength, hidden_units)

    def loss(self, batch: Batch) -> Tensor:
        guess = self.adversary(batch.features, batch.progress).squeeze(1)
        batch.log["adversary_loss"] = age_loss = functional.mse_loss(guess, batch.z)
        return batch.cross_entropy().mean() + age_loss
