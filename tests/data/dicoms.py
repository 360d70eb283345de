"""Made-up DICOM radiographs."""

from pydicom.dataset import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, generate_uid


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=12, compression=None, **tags):
    dataset = Dataset()
    dataset.SOPClassUID = DigitalXRayImageStorageForPresentation
    dataset.SOPInstanceUID = generate_uid()
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    if compression:
        dataset.compress(compression)
    dataset.save_as(path, enforce_file_format=True)
