"""Ten-year age bins, none of them tiny."""

import numpy as np
import pandas as pd


def age_bins(table: pd.DataFrame, min_patients: int) -> np.ndarray:
    """Each image's bin, numbered from 0 in order of age.

    The thinnest bin joins its thinner neighbour until all have `min_patients`. Otherwise a few
    dozen images would fill a ninth of every batch.
    """
    bins = np.unique(table["age"].to_numpy() // 10, return_inverse=True)[1]
    while bins.max() > 0:
        patients = table["patient_id"].groupby(bins).nunique().to_numpy()
        thinnest = patients.argmin()
        if patients[thinnest] >= min_patients:
            break
        neighbours = [each for each in (thinnest - 1, thinnest + 1) if 0 <= each < len(patients)]
        partner = min(neighbours, key=lambda each: patients[each])
        bins = bins - (bins >= max(thinnest, partner))
    return bins
