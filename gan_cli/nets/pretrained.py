"""Pretrained networks: timm architectures with weights from the Hugging Face Hub."""

import functools
import logging
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_path
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.log import logger
from gan_cli.utils.size import Size
from gan_cli.utils.timeout import call_with_timeout

WEIGHTS_FILENAME = "model.safetensors"  # The Hub's pickle files could execute code when loaded.
HUB_TIMEOUT_SECONDS = 10  # A run may request two models, and should get both answers within 30 s.
TRANSIENT_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class WeightsUnavailableError(UserError):
    """The weights are not in the local cache, and this machine has no access to the Hub."""


@dataclass(frozen=True)
class PretrainedModel:
    """A reference to published weights.

    Attributes:
        repository: The repository ID on the Hugging Face Hub.
        architecture: The model name for `timm.create_model`.
        revision: The commit hash, so that a change to the repository cannot change any result.
    """

    repository: str
    architecture: str
    revision: str

    @property
    def url(self) -> str:
        """The address of the repository's web page."""
        return f"https://huggingface.co/{self.repository}"

    def find_cached_weights(self) -> Path | None:
        """Return the weights file in the Hub's local cache, or None. This uses no network."""
        import huggingface_hub

        path = huggingface_hub.try_to_load_from_cache(
            self.repository, WEIGHTS_FILENAME, revision=self.revision
        )
        return Path(path) if isinstance(path, str) else None

    def download_weights(self) -> Path:
        """Return the weights file in the Hub's local cache, downloading it only if it is absent.

        Raises:
            WeightsUnavailableError: The Hub is unreachable, or access to it is blocked.
            UserError: The Hub responds, but the download failed despite the client's retries.
                A later attempt may succeed, so callers must not fall back to other weights.
        """
        import huggingface_hub

        if cached_path := self.find_cached_weights():
            return cached_path
        # Its warnings recommend an access token, which public weights do not need.
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        url = huggingface_hub.hf_hub_url(self.repository, WEIGHTS_FILENAME, revision=self.revision)
        failure_reason = _probe_hub(url)
        if failure_reason is None:
            logger.info(f"Downloading {self.url} to the Hugging Face cache.")
            try:
                return Path(
                    huggingface_hub.hf_hub_download(
                        self.repository, WEIGHTS_FILENAME, revision=self.revision
                    )
                )
            except Exception as error:  # The exception types depend on the Hub's HTTP client.
                failure_reason = _summarize_error(error)
                if not _is_access_blocked(error):
                    raise UserError(
                        f"Downloading {self.url} failed ({failure_reason}). Run the command "
                        "again, or set HF_HUB_OFFLINE=1 to work without these weights."
                    ) from None
        raise WeightsUnavailableError(f"{self.url} could not be downloaded ({failure_reason})")

    def create_meta_model(self, **model_kwargs: Any) -> Any:
        """Return the timm model on the meta device, which skips random initialization."""
        import timm  # Imported lazily because it is slow to import.

        with torch.device("meta"):
            return timm.create_model(self.architecture, **model_kwargs)

    def read_weights(self, path: Path) -> dict[str, Tensor]:
        """Return the tensors in the safetensors file at `path`, or raise `UserError`."""
        try:
            return safetensors.torch.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            cause = f"not a valid safetensors file ({error})" if path.exists() else "missing"
            raise UserError(
                f"{format_path(path)} is {cause}. Download {WEIGHTS_FILENAME} from {self.url}"
            ) from None

    def assign_weights(self, model: nn.Module, weights: dict[str, Tensor], path: Path) -> str:
        """Load `weights` into the meta-device `model`, freeze `model`, and return their hash.

        Entries of `weights` that `model` does not have are ignored, also by the fingerprint.
        `path` is the file that they came from, for the error message.
        """
        state_dict = {}
        for key, meta_tensor in model.state_dict().items():
            if key not in weights or weights[key].shape != meta_tensor.shape:
                raise UserError(
                    f"{format_path(path)} does not contain {self.architecture} weights: {key} is "
                    f"missing or has a different shape. Download {WEIGHTS_FILENAME} from {self.url}"
                )
            state_dict[key] = weights[key].to(meta_tensor.dtype).contiguous()
        model.load_state_dict(state_dict, assign=True)
        model.eval().requires_grad_(False)
        buffers = (weight.flatten().numpy().data for weight in state_dict.values())
        return compute_fingerprint(*buffers)


def _probe_hub(url: str) -> str | None:
    """Return the reason why `url` is unreachable, or None if it responds with any HTTP status.

    The download function itself would retry for minutes before it reported a failure.
    """
    from huggingface_hub import constants
    from huggingface_hub.utils import http_backoff

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    send_request = functools.partial(
        http_backoff,
        "HEAD",
        url,
        max_retries=1,  # for a dropped connection
        base_wait_time=0.2,
        retry_on_status_codes=(),
        follow_redirects=False,
        timeout=HUB_TIMEOUT_SECONDS,
    )
    try:
        call_with_timeout(send_request, HUB_TIMEOUT_SECONDS)
    except Exception as error:
        return _summarize_error(error)
    return None


def _is_access_blocked(error: BaseException | None) -> bool:
    """Return whether `error` or its cause is a permanent rejection, such as a firewall's."""
    from huggingface_hub.errors import FileMetadataError, HfHubHTTPError

    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in TRANSIENT_CLIENT_ERRORS
    if isinstance(error, FileMetadataError):  # Another server has responded in place of the Hub.
        return True
    return error is not None and _is_access_blocked(error.__cause__)


def _summarize_error(error: BaseException) -> str:
    """Return the first line of the message of the root cause of `error`, or else its type name."""
    if error.__cause__ is not None and str(error.__cause__):
        return _summarize_error(error.__cause__)
    return (str(error).strip() or type(error).__name__).splitlines()[0]


class ImageNetPreprocessor(nn.Module):
    """Converts grayscale, RGB or RGBA images in [-1, 1] to the input of an ImageNet model.

    Args:
        resolution: The height and width of the output, in pixels.
        mode: The interpolation mode, as in `torch.nn.functional.interpolate`.
        square: If false, images keep their aspect ratio, at an area of about `resolution` squared.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, resolution: int, mode: str, square: bool = True) -> None:
        super().__init__()
        self.resolution = resolution
        self.mode = mode
        self.square = square
        mean = torch.tensor(IMAGENET_MEAN).view(3, 1, 1)
        std = torch.tensor(IMAGENET_STD).view(3, 1, 1)
        self.register_buffer("gain", 0.5 / std)
        self.register_buffer("offset", (0.5 - mean) / std)

    def forward(self, images: Tensor) -> Tensor:
        channels = images.shape[1]
        if channels not in (1, 3, 4):
            raise UserError(
                f"This backbone requires 1, 3 or 4 channels, got {channels}. Use backbone=none."
            )
        if channels == 4:  # Composite over white.
            color, alpha = images.split([3, 1], dim=1)
            images = 1 + (color - 1) * (alpha + 1) / 2
        # Broadcasting expands grayscale images to three channels here.
        normalized = torch.addcmul(self.offset, self._resize_images(images), self.gain)
        return normalized.contiguous(memory_format=torch.channels_last)

    def _resize_images(self, images: Tensor) -> Tensor:
        """Resize `images` [batch, channels, height, width] to the output size, with antialiasing.

        This uses two matrix products because `interpolate` has a nondeterministic CUDA gradient.
        """
        size = Size(*images.shape[2:])
        if self.square:
            output_size = Size(self.resolution, self.resolution)
        elif size.resolution == self.resolution:
            output_size = size
        else:
            output_size = size.scale_down(size.resolution / self.resolution)
        if output_size == size:
            return images
        row_weights = _get_resize_matrix(size.height, output_size.height, self.mode, images.device)
        column_weights = _get_resize_matrix(size.width, output_size.width, self.mode, images.device)
        return row_weights @ images.contiguous() @ column_weights.T


@functools.cache
def _get_resize_matrix(
    input_length: int, output_length: int, mode: str, device: torch.device
) -> Tensor:
    """Return the [output_length, input_length] matrix that resizes one axis of an image."""
    identity = torch.eye(input_length)[None, None]
    resized = F.interpolate(identity, (output_length, input_length), mode=mode, antialias=True)
    return resized[0, 0].to(device)
