"""Random weights for a small DINOv2, with the key names of the published checkpoint."""

import functools

import safetensors.torch
import torch

WIDTH = 64
SMALL_DINOV2_OPTIONS = {"depth": 1, "embed_dim": WIDTH, "num_heads": 1}
LINEAR_SHAPES = {
    "attention.attention.query": (WIDTH, WIDTH),
    "attention.attention.key": (WIDTH, WIDTH),
    "attention.attention.value": (WIDTH, WIDTH),
    "attention.output.dense": (WIDTH, WIDTH),
    "mlp.fc1": (4 * WIDTH, WIDTH),
    "mlp.fc2": (WIDTH, 4 * WIDTH),
}


@functools.cache
def create_dinov2_weights():
    """Return the content of a model.safetensors that fits SMALL_DINOV2_OPTIONS."""
    rng = torch.Generator().manual_seed(0)
    weights = {
        "embeddings.cls_token": 0.1 * torch.randn(1, 1, WIDTH, generator=rng),
        "embeddings.position_embeddings": torch.randn(1, 1 + 37**2, WIDTH, generator=rng),
        "encoder.layer.0.layer_scale1.lambda1": torch.ones(WIDTH),
        "encoder.layer.0.layer_scale2.lambda1": torch.ones(WIDTH),
    }
    shapes = {f"encoder.layer.0.{name}": shape for name, shape in LINEAR_SHAPES.items()}
    shapes["embeddings.patch_embeddings.projection"] = (WIDTH, 3, 14, 14)
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = 0.15 * torch.randn(shape, generator=rng)
        weights[f"{name}.bias"] = torch.zeros(shape[0])
    for name in ("encoder.layer.0.norm1", "encoder.layer.0.norm2", "layernorm"):
        weights[f"{name}.weight"] = torch.ones(WIDTH)
        weights[f"{name}.bias"] = torch.zeros(WIDTH)
    return safetensors.torch.save(weights)
