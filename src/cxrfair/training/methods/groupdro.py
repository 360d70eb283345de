"""GroupDRO (Sagawa et al., 2020, Algorithm 1) over age bins."""

import numpy as np
import torch
from torch import Tensor

from cxrfair.training.batches import Images
from cxrfair.training.methods.age_bins import age_bins
from cxrfair.training.methods.base import Batch, Method


class GroupDRO(Method):
    """Minimise Σ_g q_g · loss_g, while q_g grows as exp(step_size · loss_g)."""

    continues_warmup = False
    membership: Tensor
    log_weights: Tensor

    def __init__(
        self,
        training: Images,
        feature_count: int,
        *,
        min_bin_patients: int,
        step_size: float,
        by_label: bool,
    ) -> None:
        super().__init__(training, feature_count)
        self.step_size = step_size
        keys = age_bins(training.table, min_bin_patients)
        if by_label:
            keys = 2 * keys + training.labels[:, 0]
        self.keep("membership", (keys[:, None] == np.unique(keys)).astype(float))
        self.register_buffer("log_weights", torch.zeros(self.membership.shape[1]))

    def loss(self, batch: Batch) -> Tensor:
        member = self.membership[batch.index]
        group_loss = batch.cross_entropy().mean(1) @ member / member.sum(0).clamp(min=1)
        self.log_weights = (self.log_weights + self.step_size * group_loss.detach()).log_softmax(0)
        weights = self.log_weights.exp()
        batch.log["largest_group_weight"] = weights.max()
        return weights @ group_loss
