"""Estimating optical flow between generated frames, and warping images with it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.images.filters import gaussian_blur

FLOW_RESOLUTION = 64  # frames are downsampled to about this resolution before flow is estimated


def warp_images(images: Tensor, flow: Tensor, offset_x: int = 0, offset_y: int = 0) -> Tensor:
    """Return `images` warped backward: each output pixel is sampled at its position plus `flow`.

    Args:
        images: A tensor [batch, channels, image height, image width].
        flow: The x and y displacements [batch, 2, height, width] in pixels. The output has this
            height and width.
        offset_x: The column of `images` at which the first pixel of `flow` lies.
        offset_y: The row of `images` at which the first pixel of `flow` lies.
    """
    x = (flow[:, 0] + torch.arange(flow.shape[3]) + offset_x + 0.5) / images.shape[3]
    y = (flow[:, 1] + torch.arange(flow.shape[2])[:, None] + offset_y + 0.5) / images.shape[2]
    grid = 2 * torch.stack([x, y], 3) - 1
    return F.grid_sample(images, grid, mode="bicubic", padding_mode="border", align_corners=False)


def estimate_flow(frames: Tensor) -> Tensor:
    """Return the flow [1, 2, height, width] that warps the first of `frames` onto the last.

    `frames` [count, channels, height, width] must change slowly. The method of Lucas and Kanade
    (1981) estimates the flow between consecutive frames, and these flows are composed. It runs on
    band-pass filtered frames, whose edges are not affected by a change of color.
    """
    size = frames.shape[2:]
    downsampling_factor = max(1, round(min(size) / FLOW_RESOLUTION))
    frames = F.avg_pool2d(frames.contiguous(), downsampling_factor)
    edges = gaussian_blur(frames, 0.8) - gaussian_blur(frames, 3)
    gradient_y, gradient_x = torch.gradient((edges[1:] + edges[:-1]) / 2, dim=(2, 3))
    gradient_t = edges[1:] - edges[:-1]

    # Solve the 2x2 normal equations of each pixel's Gaussian window.
    products = (
        gradient_x * gradient_x,
        gradient_x * gradient_y,
        gradient_y * gradient_y,
        gradient_x * gradient_t,
        gradient_y * gradient_t,
    )
    xx, xy, yy, xt, yt = gaussian_blur(torch.stack([product.mean(1) for product in products]), 3.5)
    # This regularization gives zero flow where there are no edges.
    xx = xx + 1e-4
    yy = yy + 1e-4
    determinant = xx * yy - xy * xy
    step_flows = torch.stack([yy * xt - xy * yt, xx * yt - xy * xt], 1) / determinant[:, None]

    flow, *later_flows = gaussian_blur(step_flows, 1.5).split(1)
    for step_flow in later_flows:
        flow = step_flow + warp_images(flow, step_flow)
    return downsampling_factor * F.interpolate(flow, size, mode="bilinear")
