"""The overrides of the gan-sample and gan-export commands that a run's report suggests.

Training imports this module, so it imports neither torch nor the writers.
"""

from collections.abc import Callable

from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.schema import Config, DataConfig

SuggestedOverrides = dict[str, list[str]]  # keyed by "Sample" and "Export"

EXPORT_OUTPUT_OVERRIDE = "out=generator.pt2"


def get_suggested_overrides(config: Config, info: DatasetInfo) -> SuggestedOverrides:
    """Return overrides, other than `run=`, with which each command works on this run."""
    return _SUGGESTERS[info.modality](config.data)


def _suggest_for_generation(output_name: str) -> SuggestedOverrides:
    return {"Sample": ["n=100", f"out={output_name}"], "Export": [EXPORT_OUTPUT_OVERRIDE]}


def _suggest_for_paired_images(data_config: DataConfig) -> SuggestedOverrides:
    """Suggest translating the run's own inputs, which may be halves of files or be derived."""
    if data_config["path"]:
        input_overrides = [f"input={data_config['path']}", "side_by_side=true"]
    else:
        input_key = "b" if data_config["derive"] or data_config["swap"] else "a"
        input_overrides = [f"input={data_config[input_key]}"]
    return {"Sample": [*input_overrides, "out=pictures"], "Export": [EXPORT_OUTPUT_OVERRIDE]}


def _suggest_for_unpaired_images(data_config: DataConfig) -> SuggestedOverrides:
    return {
        "Sample": [f"input={data_config['a']}", "direction=a_to_b", "out=pictures"],
        "Export": ["direction=a_to_b", EXPORT_OUTPUT_OVERRIDE],
    }


_SUGGESTERS: dict[Modality, Callable[[DataConfig], SuggestedOverrides]] = {
    Modality.IMAGES: lambda _: _suggest_for_generation("pictures"),
    Modality.IMAGE_ARRAY: lambda _: _suggest_for_generation("samples.npy"),
    Modality.VECTORS: lambda _: _suggest_for_generation("samples.npy"),
    Modality.POINTS: lambda _: _suggest_for_generation("points.csv"),
    Modality.PAIRED_IMAGES: _suggest_for_paired_images,
    Modality.UNPAIRED_IMAGES: _suggest_for_unpaired_images,
}
