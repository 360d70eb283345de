"""The synthetic demo cohort, as a dataset of PNG files like any other."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cxrfair.config.phantom import PhantomSettings
from cxrfair.data.phantom import SITES, draw_cohort, simulate_readers
from cxrfair.data.phantom_drawing import draw_images
from cxrfair.data.readers.base import Reader

_PIXELS_AT_A_TIME = 2**18


class PhantomReader(Reader):
    synthetic = True
    settings: PhantomSettings

    def read(self) -> pd.DataFrame:
        cohort, rng = self._cohort()
        site, size = SITES[self.settings.site], self.settings.image_size
        cohort["path"] = [str(self.root / f"{name}.png") for name in cohort["image_id"]]
        self.root.mkdir(parents=True, exist_ok=True)
        step = max(1, _PIXELS_AT_A_TIME // size**2)
        for start in range(0, len(cohort), step):
            rows = cohort.iloc[start : start + step]
            for path, pixels in zip(rows["path"], draw_images(rows, site, size, rng), strict=True):
                Image.fromarray(pixels).save(Path(path), compress_level=0)
        return cohort

    def readings(self) -> pd.DataFrame:
        return simulate_readers(*self._cohort())

    def _cohort(self) -> tuple[pd.DataFrame, np.random.Generator]:
        rng = np.random.default_rng([self.settings.seed, ord(self.settings.site)])
        return draw_cohort(self.settings, rng), rng
