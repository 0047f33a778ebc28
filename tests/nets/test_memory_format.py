"""Tests of the memory formats used on CUDA and MPS, checked without those devices."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gan_cli.nets.memory_format import adapt_to_device
from tests.helpers import (
    TINY_OVERRIDES,
    build_trainer,
    compute_gradients,
    get_first_batch,
    prepare_model_overrides,
)


class MpsRestrictionsMode(TorchDispatchMode):
    """Fails on the operations that MPS lacks or computes incorrectly."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.name()
        assert "max_pool2d" not in name
        if "batch_norm" in name or "avg_pool2d" in name:
            assert all(arg.is_contiguous() for arg in args if torch.is_tensor(arg)), name
        return operation(*args, **(kwargs or {}))


class LayoutCopyCounter(TorchDispatchMode):
    """Counts the feature maps that a GPU would copy only to change their memory format."""

    copy_count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation is torch.ops.aten.clone.default:
            self.copy_count += result.ndim == 4 and result.stride() != args[0].stride()
        if operation is torch.ops.aten.convolution.default:
            # cuDNN needs both operands in one format, and prefers channels last for its output.
            x, weight = args[:2]
            self.copy_count += x.is_contiguous() != weight.is_contiguous() and weight.shape[-1] > 1
            is_contiguous = x.is_contiguous() and weight.is_contiguous()
            memory_format = torch.contiguous_format if is_contiguous else torch.channels_last
            result = torch.empty_like(result, memory_format=memory_format)
        return result


@pytest.mark.parametrize("overrides", ["", "model=dcgan", "net=style", "model=biggan penalty=r1"])
def test_mps_hooks_avoid_channels_last_and_preserve_gradients(overrides):
    _, trainer = build_trainer(TINY_OVERRIDES, overrides, "data.size=18 precision=fp32")
    _, mps_trainer = build_trainer(TINY_OVERRIDES, overrides, "data.size=18 precision=fp32")
    adapt_to_device(mps_trainer.method, torch.device("mps"))
    for mps_phase, phase in zip(mps_trainer.phases, trainer.phases, strict=True):
        with MpsRestrictionsMode():
            actual = compute_gradients(mps_trainer, mps_phase, get_first_batch(mps_trainer))
        expected = compute_gradients(trainer, phase, get_first_batch(trainer))
        assert (actual - expected).norm() < 1e-3 * expected.norm()


def test_translator_on_gpu_makes_few_layout_copies():
    _, trainer = build_trainer(prepare_model_overrides("cyclegan"), "optim=sgd", device="meta")
    for optimizer in trainer.optimizers.values():
        optimizer.update_parameters = lambda *_: None  # Count only the networks' copies.
    trainer.train_step()
    with LayoutCopyCounter() as counter:
        trainer.train_step()
    assert counter.copy_count < 20
