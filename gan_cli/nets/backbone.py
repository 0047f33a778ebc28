"""A frozen pretrained network whose features a discriminator classifies (Sauer et al. 2021).

The features already represent edges, textures and object parts, so small heads on them give the
generator informative gradients from the first step.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from gan_cli.config.components.nets import ResnetBackboneOptions
from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.display import to_photo_channels
from gan_cli.nets.pretrained import ImageNetPreprocessor, PretrainedModel
from gan_cli.utils.errors import UserError
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.memory_errors import is_out_of_memory_error
from gan_cli.utils.size import Size

# DINOv2 must never be a backbone: it computes the score, which a run could then optimize directly.
RESNET_MODELS = {
    "resnet18": PretrainedModel(
        "timm/resnet18.a1_in1k", "resnet18", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
    ),
    "resnet50": PretrainedModel(
        "timm/resnet50.a1_in1k", "resnet50", "767268603ca0cb0bfe326fa87277f19c419566ef"
    ),
}
RESNET_STAGE_INDICES = [1, 2, 3]  # The stages with strides 4, 8 and 16.
DEEPEST_FEATURES_RESOLUTION = 64  # The ResNet input resolution in `extract_deepest_features`.


@dataclass(frozen=True)
class FeatureStatistics:
    """The size and per-channel statistics of one feature map of real images."""

    size: Size
    mean: Tensor  # [channels, 1, 1]
    variance: Tensor  # [channels, 1, 1]

    @classmethod
    def from_features(cls, features: Tensor) -> Self:
        """Compute the statistics of `features` [batch, channels, height, width]."""
        variance, mean = torch.var_mean(features, (0, 2, 3), keepdim=True)
        # The added terms bound the gain of a channel that these images never activate.
        regularized_variance = variance[0] + 0.01 * features.var() + 1e-8
        return cls(size=Size(*features.shape[2:]), mean=mean[0], variance=regularized_variance)


class Backbone:
    """A frozen feature extractor.

    It is not an `nn.Module`, so its weights stay out of checkpoints and optimizers.

    Args:
        net: Maps images in [-1, 1] to a feature map or a list of feature maps.
        head_width: The base channel count of the discriminator heads on these features.
        fingerprint: The hash of the weights. If empty, it is computed from `net`.
    """

    def __init__(self, net: nn.Module, head_width: int = 32, fingerprint: str = "") -> None:
        self.net = net.eval().requires_grad_(False)
        self.head_width = head_width
        self.fingerprint = fingerprint or _compute_weights_fingerprint(net)
        self.feature_statistics: list[FeatureStatistics] = []

    def __call__(self, images: Tensor) -> list[Tensor]:
        """Return the feature maps [batch, channels, height, width] of `images` in [-1, 1]."""
        features = self.net(images)
        return [features] if isinstance(features, Tensor) else list(features)

    def set_domains(self, domains: Iterable[DomainDescription]) -> None:
        """Make a built-in ResNet accept images of `domains`. A plug-in gets their own channels."""
        if isinstance(self.net, ResNetFeatureExtractor):
            self.net.domains_by_channels = {domain.network_channels: domain for domain in domains}

    def compute_feature_statistics(self, real_batches: Iterable[Tensor]) -> None:
        """Set `feature_statistics` from `real_batches`, with one entry for each feature map.

        Each batch is [batch, channels, height, width] in [-1, 1]. Call this before `to`, so that
        the statistics are computed on the CPU and every device gets the same values.
        """
        try:
            batch_features = [self(batch) for batch in real_batches]
            feature_maps = [torch.cat(chunks) for chunks in zip(*batch_features, strict=True)]
        except RuntimeError as error:
            if is_out_of_memory_error(error):
                raise
            raise UserError(f"The backbone cannot process these images: {error}") from error
        for features in feature_maps:
            if features.ndim != 4:
                raise UserError(
                    "A backbone must return feature maps of shape [batch, channels, height, "
                    f"width], got {list(features.shape)}."
                )
        self.feature_statistics = [
            FeatureStatistics.from_features(features) for features in feature_maps
        ]

    def extract_deepest_features(self, images: Tensor) -> Tensor:
        """Return the last feature map [batch, channels, height, width] of `images` in [-1, 1].

        A built-in ResNet runs at DEEPEST_FEATURES_RESOLUTION, whatever `backbone.size` is, so that
        the features do not change between the stages of progressive training.
        """
        if not isinstance(self.net, ResNetFeatureExtractor):
            return self(images)[-1]
        preprocessor = ImageNetPreprocessor(DEEPEST_FEATURES_RESOLUTION, "bilinear", square=False)
        return self.net(images, preprocessor)[-1]

    def to(self, device: torch.device, dtype: torch.dtype) -> None:
        """Move the network to `device`, and convert its convolutions to `dtype`.

        Autocast would otherwise convert their weights at every step.
        """
        for layer in self.net.to(device).modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(dtype)


def _compute_weights_fingerprint(net: nn.Module) -> str:
    """Return the hash of the state-dict tensors of `net`, converted to fp32."""
    tensors = (tensor.detach().cpu().float() for tensor in net.state_dict().values())
    return compute_fingerprint(*(tensor.flatten().numpy().data for tensor in tensors))


class ResNetFeatureExtractor(nn.Module):
    """Maps images in [-1, 1] to the outputs of a pretrained ResNet's first three stages.

    Args:
        name: A key of `RESNET_MODELS`.
        weights_path: A local safetensors file. If None, the weights come from the Hub.
        resolution: The resolution to which images are resized.
    """

    def __init__(self, name: str, weights_path: str | None, resolution: int) -> None:
        super().__init__()
        pretrained = RESNET_MODELS[name]
        path = Path(weights_path) if weights_path else pretrained.download_weights()
        self.preprocessor = ImageNetPreprocessor(resolution, "bilinear", square=False)
        self.domains_by_channels: dict[int, DomainDescription] = {}
        self.net = pretrained.create_meta_model()
        self.net.prune_intermediate_layers(RESNET_STAGE_INDICES)
        self.fingerprint = pretrained.assign_weights(self.net, pretrained.read_weights(path), path)
        _fuse_batch_norms(self.net)
        self.net.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, preprocessor: nn.Module | None = None) -> list[Tensor]:
        """Return three feature maps [batch, channels, height, width] of `images` in [-1, 1].

        `preprocessor`, if given, replaces `self.preprocessor`.
        """
        images = to_photo_channels(images, self.domains_by_channels.get(images.shape[1]))
        inputs = (preprocessor or self.preprocessor)(images)
        return self.net.forward_intermediates(
            inputs, RESNET_STAGE_INDICES, stop_early=True, intermediates_only=True
        )


def _fuse_batch_norms(net: nn.Module) -> None:
    """Fold each frozen batch norm of `net` into the preceding convolution, in place."""
    for parent in list(net.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())


def _build_resnet_backbone(name: str, options: ResnetBackboneOptions) -> Backbone:
    net = ResNetFeatureExtractor(name, options.weights, options.size)
    return Backbone(net, options.width, net.fingerprint)


def build_no_backbone() -> None:
    """Return None, which stands for `backbone=none`."""


def build_resnet18(options: ResnetBackboneOptions) -> Backbone:
    """Return a frozen ResNet-18 with the weights, input resolution and head width of `options`."""
    return _build_resnet_backbone("resnet18", options)


def build_resnet50(options: ResnetBackboneOptions) -> Backbone:
    """Return a frozen ResNet-50 with the weights, input resolution and head width of `options`."""
    return _build_resnet_backbone("resnet50", options)
