"""A different flip, rotation and zoom for each image, applied to a whole batch at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cxrfair.config.training import AugmentationSettings


def draw_transforms(
    count: int, settings: AugmentationSettings, rng: np.random.Generator
) -> np.ndarray:
    """`count` linear maps from output to input coordinates, of shape (count, 2, 2)."""
    angle = np.radians(rng.uniform(-settings.rotation, settings.rotation, count))
    zoom = rng.uniform(*settings.scale, count)
    mirror = np.where((rng.random(count) < 0.5) & settings.flip, -1, 1)
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    rows = [mirror * cos, -mirror * sin, sin, cos]
    return np.stack(rows, axis=1).reshape(count, 2, 2).astype(np.float32)


def augment(images: Tensor, transforms: Tensor) -> Tensor:
    """Warp (n, 1, size, size) images. What comes in from outside the frame is black."""
    size = images.shape[-1]
    centres = torch.linspace(-1, 1, size, device=images.device) * (size - 1) / size
    # The same grid as `affine_grid` makes, which on a CPU takes several times as long.
    across, down = transforms[..., None, None].unbind(2)
    grid = (across * centres + down * centres[:, None]).permute(0, 2, 3, 1)
    # Coordinates in bfloat16 would be off by whole pixels.
    with torch.autocast(images.device.type, enabled=False):
        return functional.grid_sample(images.float(), grid, align_corners=False)
