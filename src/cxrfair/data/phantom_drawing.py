"""Chest-like pictures of the synthetic cohort, drawn from soft ellipses."""

import numpy as np
import pandas as pd

from cxrfair.data.phantom import FINDINGS, Site, sign_column

Field = np.ndarray | float


def draw_images(rows: pd.DataFrame, site: Site, size: int, rng: np.random.Generator) -> np.ndarray:
    """One uint8 picture per row of `draw_cohort`'s table."""

    def trait(name: str) -> np.ndarray:
        return rows[name].to_numpy(np.float32)[:, None, None]

    def jitter(spread: float) -> np.ndarray:
        return spread * rng.standard_normal((len(rows), 1, 1), np.float32)

    # Coordinates run from -1 to 1, left to right and top to bottom.
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    female = (rows["sex"] == "Female").to_numpy(np.float32)[:, None, None]
    width = 1 + 0.035 * trait("build") - 0.05 * female
    x = (axis[None, None, :] + jitter(0.025)) / width
    y = axis[None, :, None] + jitter(0.025)
    side = np.abs(x)

    def ellipse(
        across: Field, down: Field, half_width: Field, half_height: Field, edge: float = 0.2
    ) -> np.ndarray:
        radius = np.square(across / half_width) + np.square(down / half_height)
        return np.clip(0.5 + (1 - radius) / (2 * edge), 0, 1)

    heart_sign, opacity_sign, edema_sign, effusion_sign = (
        trait(sign_column(name)) for name in FINDINGS
    )
    ageing = np.clip(0.55 + 0.12 * trait("apparent_age"), 0, 1)

    body = ellipse(x, y - 0.35, 0.93, 1.3, 0.12)
    diaphragm = ellipse(side - 0.36, y - 0.98, 0.5, 0.36)
    lungs = ellipse(side - 0.4, y - 0.12, 0.33, 0.78) * (1 - diaphragm)
    heart = ellipse(x - 0.08, y - 0.28, np.maximum(0.27 + 0.04 * heart_sign, 0.1), 0.27)
    aorta = ellipse(x - 0.14, y + 0.32, 0.05 + 0.13 * ageing, 0.07 + 0.09 * ageing, 0.4)
    fluid = np.clip((y - 0.58 + 0.06 * effusion_sign + 0.35 * (side - 0.4)) / 0.12, 0, 1)
    patch = ellipse(x + 0.44 + jitter(0.04), y + 0.12 + jitter(0.08), 0.17, 0.2, 0.7)
    haze = ellipse(side - 0.2, y, 0.28, 0.38, 0.8)

    air = lungs * (1 - heart) * (1 - aorta) * (1 - fluid)
    air *= 1 - patch * np.clip(0.25 + 0.13 * opacity_sign, 0, 1)
    air *= 1 - haze * np.clip(0.22 + 0.10 * edema_sign, 0, 1)
    ribs = np.clip(np.sin(26 * (y - 0.35 * np.square(side - 0.25)) + jitter(0.6)), 0, 1) * lungs
    collarbones = ellipse(side - 0.4, y + 0.6 + 0.15 * side, 0.36, 0.045, 0.6)
    spine = np.clip((0.09 - side) / 0.05, 0, 1)
    breasts = female * ellipse(side - 0.5, y - 0.3, 0.33, 0.24, 0.5)
    bone = (1.15 - ageing) * (0.09 * ribs + 0.22 * collarbones + 0.25 * spine)

    density = body * (
        0.58 - 0.44 * air + bone + 0.12 * heart + 0.2 * ageing * aorta + 0.08 * breasts
    )
    picture = 0.04 + site.contrast * density + 0.025 * trait("exposure")
    picture += site.noise * rng.standard_normal(picture.shape, np.float32)
    return (255 * picture.clip(0, 1)).round().astype(np.uint8)
