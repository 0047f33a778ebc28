"""The pretrained feature extractors that gan-eval offers."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from gan_cli.data.download import DownloadError, download_file
from gan_cli.metrics.dinov2 import DINOV2, Dinov2
from gan_cli.nets.pretrained import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    WEIGHTS_FILENAME,
    WeightsUnavailableError,
)
from gan_cli.utils.cache import get_cache_directory
from gan_cli.utils.errors import UserError
from gan_cli.utils.torch_state import disable_tf32

INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
BATCH_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class FeatureExtractor:
    """A pretrained network, with the metadata that an evaluation record stores.

    Attributes:
        weights_source: The repository, path or file name that the weights came from.
        fingerprint: A hash of the weights.
        resize_description: How `embed` resizes its input.
        device: The device that the network is on.
        embed: Maps uint8 [batch, 3, height, width] to features [batch, dim].
    """

    weights_source: str
    fingerprint: str
    resize_description: str
    device: torch.device
    embed: Callable[[Tensor], Tensor]

    @torch.no_grad()
    def __call__(self, batches: Iterable[Tensor], image_count: int) -> Tensor:
        """Return CPU features [image_count, dim] of images in [-1, 1], showing a progress bar.

        Each of `batches` is [batch, channels, height, width].
        """
        features = []
        progress_bar = tqdm(total=image_count, unit=" images", disable=None, leave=False)
        with progress_bar, disable_tf32():
            for batch in batches:
                for images in batch.split(BATCH_SIZE):
                    features.append(self.embed(_quantize_to_rgb(images.to(self.device))).cpu())
                    progress_bar.update(len(images))
        return torch.cat(features)


def load_dinov2_extractor(
    device: torch.device, weights_path: Path | None, resolution: int
) -> FeatureExtractor:
    """Return DINOv2-small as a feature extractor.

    Args:
        device: The device to run on.
        weights_path: A copy of the hub repository or of its weights file. None uses the hub.
        resolution: The side, in pixels, to which images are resized.
    """
    network = Dinov2(_find_dinov2_weights(weights_path), resolution, device)
    mean = torch.tensor(IMAGENET_MEAN, device=device).view(3, 1, 1)
    std = torch.tensor(IMAGENET_STD, device=device).view(3, 1, 1)

    def embed_pixels(pixels: Tensor) -> Tensor:
        # Unlike `network.preprocess`, this clamps the overshoot of bicubic resizing.
        resized = F.interpolate(pixels / 255, resolution, mode="bicubic", antialias=True)
        return network.model((resized.clamp(0, 1) - mean) / std)

    return FeatureExtractor(
        weights_source=str(weights_path or DINOV2.repository),
        fingerprint=network.fingerprint,
        resize_description=f"bicubic to {resolution} px, antialiased",
        device=device,
        embed=embed_pixels,
    )


def load_inception_extractor(device: torch.device, weights_path: Path | None) -> FeatureExtractor:
    """Return torch-fidelity's Inception v3 as a feature extractor.

    Args:
        device: The device to run on.
        weights_path: A copy of the published weights file. None downloads it to the user's cache.
    """
    from torch_fidelity.feature_extractor_inceptionv3 import (
        URL_INCEPTION_V3,
        FeatureExtractorInceptionV3,
    )

    path = weights_path or _download_inception_weights(URL_INCEPTION_V3)
    # torch-fidelity unpickles the file without restrictions, so it must be the published one.
    if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != INCEPTION_SHA256:
        raise UserError(
            f"{path} is not a copy of {URL_INCEPTION_V3}: its SHA-256 differs. Download it again."
        )
    model = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], str(path)).to(device)
    return FeatureExtractor(
        weights_source=Path(URL_INCEPTION_V3).name,
        fingerprint=INCEPTION_SHA256,
        resize_description="bilinear to 299 px, as TensorFlow 1 does it",
        device=device,
        embed=lambda pixels: model(pixels)[0],
    )


def _find_dinov2_weights(weights_path: Path | None) -> Path:
    """Return the weights file that `weights_path` names or contains, or else the hub's."""
    if weights_path is not None:
        return weights_path / WEIGHTS_FILENAME if weights_path.is_dir() else weights_path
    try:
        return DINOV2.download_weights()
    except WeightsUnavailableError as error:
        raise UserError(
            f"DINOv2 is not available: {error}\n"
            f"Without network access, set weights= to a directory with a copy of {DINOV2.url}."
        ) from None


def _download_inception_weights(url: str) -> Path:
    """Return the path of the weights in the user's cache, downloading `url` if they are missing."""
    path = get_cache_directory() / Path(url).name
    if not path.exists():
        try:
            download_file(url, path, f"sha256:{INCEPTION_SHA256}")
        except DownloadError as error:
            raise UserError(
                f"Inception's weights could not be downloaded: {error}\n"
                f"Set weights= to a copy of {url}, or use features=dinov2."
            ) from None
    return path


def _quantize_to_rgb(images: Tensor) -> Tensor:
    """Convert `images`, [batch, channels, H, W] in [-1, 1], to uint8 [batch, 3, H, W].

    Values are rounded as in a PNG file, and an alpha channel is composited over white.
    """
    levels = ((images + 1) * 127.5).round().clamp(0, 255)
    if levels.shape[1] == 4:
        levels = (255 + (levels[:, :3] - 255) * levels[:, 3:] / 255).round()
    return levels.to(torch.uint8).expand(-1, 3, -1, -1)
