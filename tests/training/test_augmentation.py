import numpy as np
import pytest
import torch
from torch.nn import functional

from cxrfair.config.training import AugmentationSettings
from cxrfair.training.augmentation import augment, draw_transforms

NONE = {"flip": False, "rotation": 0, "scale": (1, 1)}


def warp(images, **settings):
    drawn = draw_transforms(len(images), AugmentationSettings(**settings), np.random.default_rng(0))
    return augment(images, torch.from_numpy(drawn))


def test_each_image_is_flipped_or_not_by_itself():
    images = torch.randint(0, 256, (200, 1, 8, 8), dtype=torch.uint8)
    warped = warp(images, **NONE | {"flip": True}).round()
    same, mirrored = ((warped == each).flatten(1).all(1) for each in (images, images.flip(-1)))
    assert (same ^ mirrored).all()
    assert 70 < mirrored.sum() < 130


def test_rotations_and_zooms_fill_their_ranges():
    images = torch.zeros(500, 1, 65, 65)
    images[:, 0, 11:14, 31:34] = 1  # A dot 20 pixels above the centre.
    warped, offsets = warp(images)[:, 0], torch.arange(65.0) - 32
    up, right = (-(warped.sum(axis) @ offsets) / warped.sum((1, 2)) for axis in (2, 1))
    angle, zoom = torch.atan2(right, up).rad2deg(), torch.hypot(right, up) / 20
    assert [angle.min(), angle.max()] == pytest.approx([-15, 15], abs=0.5)
    assert [zoom.min(), zoom.max()] == pytest.approx([0.9, 1.1], abs=0.01)


@pytest.mark.parametrize("size", [7, 48, 224])
def test_the_warp_is_pytorchs_own(size):
    images = torch.randint(0, 256, (5, 1, size, size), dtype=torch.uint8)
    drawn = torch.from_numpy(draw_transforms(5, AugmentationSettings(), np.random.default_rng(0)))
    grid = functional.affine_grid(functional.pad(drawn, (0, 1)), images.shape, align_corners=False)
    expected = functional.grid_sample(images.float(), grid, align_corners=False)
    torch.testing.assert_close(augment(images, drawn), expected, rtol=0, atol=0.02)
