"""Count the kernels that one step would launch on a GPU, using torch's `meta` device.

python -m benchmarks.operations --photos PHOTOS
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.common import compose_config, create_parser, print_row
from gan_cli.training.builder import build_trainer, load_data_module
from gan_cli.training.environment import resolve_config

aten = torch.ops.aten


class OperationCounter(TorchDispatchMode):
    """Counts operations, and copies of 4-D tensors that only change the memory format."""

    def __init__(self) -> None:
        super().__init__()
        self.operation_count = 0
        self.layout_copy_count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if not operation.is_view and "empty" not in operation.name():
            self.operation_count += 1
        if operation is aten.convolution.default:
            return self._emulate_cudnn_layout(args[0], args[1], result)
        is_feature_map_clone = operation is aten.clone.default and result.ndim == 4
        if is_feature_map_clone and result.stride() != args[0].stride():
            self.layout_copy_count += 1
        return result

    def _emulate_cudnn_layout(
        self, inputs: torch.Tensor, weight: torch.Tensor, output: torch.Tensor
    ) -> torch.Tensor:
        """Return an empty tensor like the 4D `output`, in cuDNN's output memory format.

        A layout copy is counted if the formats of `inputs` and `weight` differ.
        """
        if inputs.is_contiguous() != weight.is_contiguous() and weight.shape[-1] > 1:
            self.layout_copy_count += 1
        if inputs.is_contiguous() and weight.is_contiguous():
            return torch.empty_like(output, memory_format=torch.contiguous_format)
        return torch.empty_like(output, memory_format=torch.channels_last)


def count_step_operations(*overrides: str) -> OperationCounter:
    """Return the operation counts of the second training step of a run with `overrides`.

    The optimizer's update is excluded, because the `meta` device has no fused kernels.
    """
    raw_config = compose_config(*overrides, "optim=sgd")
    data_module = load_data_module(raw_config)
    config = resolve_config(raw_config, data_module.info, has_gpu=False)
    trainer = build_trainer(config, data_module, torch.device("meta"))
    for optimizer in trainer.optimizers.values():
        optimizer.update_parameters = lambda *_: None
    trainer.train_step()
    with OperationCounter() as counter:
        trainer.train_step()
    return counter


def main() -> None:
    """Print the counts of four models. The translators use two subdirectories of --photos."""
    photo_directory = create_parser(__doc__).parse_args().photos
    directory_a, directory_b, *_ = sorted(photo_directory.glob("*/"))
    domain_overrides = [f"data.a={directory_a}", f"data.b={directory_b}"]
    overrides_by_model = {
        "wgan_gp": [],
        "biggan": [],
        "cyclegan": domain_overrides,
        "xgan": domain_overrides,
    }
    print_row("model", "operations", "layout copies")
    for model, data_overrides in overrides_by_model.items():
        counter = count_step_operations(f"model={model}", "judge=patches", *data_overrides)
        print_row(model, counter.operation_count, counter.layout_copy_count)


if __name__ == "__main__":
    main()
