"""Tests of optical flow, and the transfer of a low-resolution edit to a full-size image."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn import functional as F

from gan_cli.editing.edit_transfer import AlignedImage, ImageChange
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.filters import gaussian_blur
from gan_cli.images.raster import Raster
from gan_cli.utils.size import Size

SCALE = 6  # pixels of the original for each pixel of a frame


@pytest.mark.parametrize("seed", range(3))
def test_translation_is_estimated_and_moves_fine_detail(seed):
    torch.manual_seed(seed)
    shift_x, shift_y = torch.randint(-5, 6, (2,)).tolist()
    scene = gaussian_blur(torch.randn(1, 3, 384, 384), 12)
    scene = scene / scene.std() / 3
    shifted_scenes = [
        scene.roll((step * shift_y, step * shift_x), (2, 3)) for step in range(SCALE + 1)
    ]
    change = ImageChange.from_frames(F.avg_pool2d(torch.cat(shifted_scenes), SCALE))
    mean_flow = change.flow[0, :, 16:48, 16:48].mean((1, 2))
    assert mean_flow.tolist() == pytest.approx([-shift_x, -shift_y], abs=0.4)

    original = Image.new("L", (384, 384), 128)
    ImageDraw.Draw(original).circle((192, 192), 2, 255)  # smaller than one pixel of a frame
    aligned = AlignedImage(Raster.from_image(original), DecodeOptions(Size(64, 64)))
    edited = aligned.apply_change(change).values[..., 0]
    dot_position = np.argwhere(edited[120:264, 120:264] > 200).mean(0) + 120
    expected_position = [192 + SCALE * shift_y, 192 + SCALE * shift_x]
    assert dot_position.tolist() == pytest.approx(expected_position, abs=4)
