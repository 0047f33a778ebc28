"""Reading of the pixels of DICOM files. No other attribute of a file leaves this module."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from gan_cli.images.formats import check_pixel_count
from gan_cli.images.page import PixelArray, invert_values
from gan_cli.utils.errors import UserError, require_extra

SIGNATURE = b"DICM"
SIGNATURE_OFFSET = 128
HEADER_BYTES = SIGNATURE_OFFSET + len(SIGNATURE)


def is_dicom(header: bytes) -> bool:
    """Return whether a file that starts with `header` is a DICOM file."""
    return header.startswith(SIGNATURE, SIGNATURE_OFFSET)


def read_dicom(file: IO[bytes], max_pixels: int) -> Iterator[PixelArray]:
    """Yield each frame of `file`. Gray frames are in the modality's units, with white highest."""
    require_extra("dicom", "pydicom")
    import pydicom
    from pydicom.pixels import apply_color_lut, iter_pixels

    dataset = pydicom.dcmread(file)
    if "Rows" not in dataset:
        raise ValueError("the DICOM file has no image")
    check_pixel_count(dataset.Columns, dataset.Rows, max_pixels)
    _check_decoder(dataset.file_meta.TransferSyntaxUID)
    photometric = dataset.PhotometricInterpretation
    for frame_index, frame in enumerate(iter_pixels(dataset)):
        values = frame.astype(frame.dtype.newbyteorder("="), copy=False)
        if photometric == "PALETTE COLOR":
            values = apply_color_lut(values, dataset)[..., :3]
        elif dataset.get("BitsStored") == 1:
            values = values * np.uint8(255)
        elif values.ndim == 2:
            if photometric == "MONOCHROME1":
                values = invert_values(values, dataset.get("BitsStored", 0))
            values = _rescale_values(values, _find_rescale_attributes(dataset, frame_index))
        yield PixelArray(np.atleast_3d(values), icc_profile=dataset.get("ICCProfile"))


def _check_decoder(transfer_syntax: Any) -> None:
    """Raise UserError if pydicom needs a plug-in that is not installed for `transfer_syntax`."""
    from pydicom.pixels import get_decoder

    decoder = get_decoder(transfer_syntax)
    if not decoder.is_available:
        raise UserError(
            f"DICOM files with the compression '{transfer_syntax.name}' need one of these "
            f"decoders: {'; '.join(decoder.missing_dependencies)}."
        )


def _find_rescale_attributes(dataset: Any, frame_index: int) -> Any:
    """Return the part of `dataset` that has the slope and intercept of frame `frame_index`."""
    frame_groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared_groups = dataset.get("SharedFunctionalGroupsSequence") or []
    for group in [*frame_groups[frame_index : frame_index + 1], *shared_groups]:
        if transformations := group.get("PixelValueTransformationSequence"):
            return transformations[0]
    return dataset


def _rescale_values(values: np.ndarray, attributes: Any) -> np.ndarray:
    """Return `values`, [H, W], mapped by the lookup table or linear rescale in `attributes`.

    Rescaled integers are int16 or int32 if they fit, and other rescaled values are float32.
    """
    from pydicom.pixels import apply_modality_lut

    if attributes.get("ModalityLUTSequence"):
        return apply_modality_lut(values, attributes)
    slope = float(attributes.get("RescaleSlope") or 1)
    intercept = float(attributes.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return values
    rescaled = values.astype(np.float64) * slope + intercept
    if values.dtype.kind != "f" and slope.is_integer() and intercept.is_integer():
        for dtype in (np.int16, np.int32):
            if np.iinfo(dtype).min <= rescaled.min() and rescaled.max() <= np.iinfo(dtype).max:
                return rescaled.astype(dtype)
    return rescaled.astype(np.float32)
