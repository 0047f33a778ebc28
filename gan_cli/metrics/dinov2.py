"""DINOv2-small (Oquab et al. 2023), the feature extractor for training, gan-eval and editing."""

import functools
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.nets.pretrained import ImageNetPreprocessor, PretrainedModel

DINOV2 = PretrainedModel(
    "facebook/dinov2-small", "vit_small_patch14_dinov2", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
)
PATCH_SIZE = 14
BATCH_SIZE = 64
# Substitutions that turn the published checkpoint's key names into timm's, applied in this order.
TIMM_KEY_SUBSTITUTIONS = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def get_input_resolution(image_resolution: int) -> int:
    """Return the resolution, in pixels, at which DINOv2 sees images of `image_resolution`.

    The result is below the native 224 px, because the cost grows with the area and small images
    have no further detail.
    """
    patches_per_side = 6 if image_resolution <= 64 else 8
    return PATCH_SIZE * patches_per_side


class Dinov2:
    """A frozen DINOv2-small for one input resolution.

    It runs in fp32. bf16 would save a quarter of the time, but changes the features by 10%.

    Attributes:
        model: The network. It takes square images with ImageNet normalization.
        preprocess: Converts images in [-1, 1] to the input of `model`.
        fingerprint: A hash of the loaded weights.
    """

    def __init__(self, weights_path: Path, resolution: int, device: torch.device) -> None:
        """Load the published model.safetensors at `weights_path`, for inputs of `resolution` px."""
        self.model = DINOV2.create_meta_model(img_size=resolution)
        weights = _convert_to_timm(DINOV2.read_weights(weights_path))
        if "pos_embed" in weights:
            weights["pos_embed"] = _resize_position_embeddings(
                weights["pos_embed"].float(), resolution // PATCH_SIZE
            )
        self.fingerprint = DINOV2.assign_weights(self.model, weights, weights_path)
        self.model.to(device)
        self.preprocess = ImageNetPreprocessor(resolution, "bicubic").to(device)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Return class tokens, [batch, 384], for `images`, [batch, channels, H, W] in [-1, 1]."""
        return torch.cat([self.model(self.preprocess(chunk)) for chunk in images.split(BATCH_SIZE)])


@functools.lru_cache(maxsize=1)
def get_dinov2(image_resolution: int, device: torch.device) -> Dinov2:
    """Return DINOv2 for images of `image_resolution`, downloading its weights if necessary.

    The most recent model is cached, so that the jobs of a sweep share it.
    """
    return Dinov2(DINOV2.download_weights(), get_input_resolution(image_resolution), device)


def _convert_to_timm(published_weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `published_weights` under timm's keys, with query, key and value weights fused."""
    weights = {}
    for name, weight in published_weights.items():
        for published_text, timm_text in TIMM_KEY_SUBSTITUTIONS.items():
            name = name.replace(published_text, timm_text)
        weights[name] = weight
    query_names = [name for name in weights if ".query." in name]
    for query_name in query_names:
        names = [query_name.replace("query", role) for role in ("query", "key", "value")]
        weights[query_name.replace("query", "qkv")] = torch.cat([weights.pop(n) for n in names])
    return weights


def _resize_position_embeddings(embeddings: Tensor, patches_per_side: int) -> Tensor:
    """Resize [1, 1 + 37², 384] embeddings to [1, 1 + patches_per_side², 384].

    This is bicubic without antialiasing, as in the authors' code. timm's resampling antialiases.
    """
    class_embedding = embeddings[:, :1]
    patch_embeddings = embeddings[:, 1:].mT
    grid_size = round(patch_embeddings.shape[2] ** 0.5)
    grid = patch_embeddings.unflatten(2, (grid_size, grid_size))
    resized_grid = F.interpolate(grid, patches_per_side, mode="bicubic")
    return torch.cat([class_embedding, resized_grid.flatten(2).mT], 1)
