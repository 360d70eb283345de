"""DICOM files: the picture as a viewer shows it, and the patient's details in the tags."""

from datetime import date
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from cxrfair.data.dicom_codecs import CODECS, PLUGIN
from cxrfair.data.images import is_dicom, stored_range, to_8_bit


def picture(path: Path | str) -> Image.Image:
    """The 8-bit grey picture, after the modality and VOI transforms, with bone bright."""
    dataset = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        )
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ValueError("it has several frames, and a radiograph has one")
    plugin = PLUGIN if dataset.file_meta.TransferSyntaxUID in CODECS else ""
    stored = pixel_array(dataset, decoding_plugin=plugin)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    if stored.ndim == 3:
        return to_8_bit(stored, *stored_range(stored)).convert("L")

    shown = apply_modality_lut(stored, dataset)
    black: float
    white: float
    if dataset.get("VOILUTSequence"):
        shown = apply_voi_lut(shown.astype(np.int64), dataset)
        black, white = 0, 2 ** dataset.VOILUTSequence[0].LUTDescriptor[2] - 1
    elif dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        shown = apply_voi_lut(shown, dataset)
        black, white = apply_voi_lut(np.array([-np.inf, np.inf]), dataset)
    elif dataset.get("ModalityLUTSequence"):
        black, white = stored_range(shown)
    else:
        black, white = sorted(apply_modality_lut(np.array(stored_range(stored)), dataset))
    # A MONOCHROME1 file often says INVERSE as well, which describes the same inversion.
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        black, white = white, black
    return to_8_bit(shown, black, white)


def details(path: Path | str) -> dict[str, str | None]:
    """The `patient_id`, `age`, `sex` and `view` in a file's tags; empty if it has no tags."""
    try:
        if not is_dicom(path):
            return {}
        tags = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        dates = tags.get("PatientBirthDate"), tags.get("StudyDate")
        found = {
            "patient_id": tags.get("PatientID"),
            "age": tags.get("PatientAge") or _years(*dates),
            "sex": tags.get("PatientSex"),
            "view": tags.get("ViewPosition"),
        }
        if "Rows" not in tags:
            return {}
    except Exception:  # Packing reports a damaged file, with the reason.
        return {}
    return {name: str(value) if value else None for name, value in found.items()}


def _years(born: str | None, imaged: str | None) -> str | None:
    """Completed years between two YYYYMMDD dates."""
    try:
        birth, study = date.fromisoformat(born or ""), date.fromisoformat(imaged or "")
    except ValueError:
        return None
    return str(study.year - birth.year - ((study.month, study.day) < (birth.month, birth.day)))
