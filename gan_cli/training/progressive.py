"""Progressive training (`grow_from`): a first stage at a low resolution, where steps are cheap.

The stage is a separate run in a subdirectory, so it is saved and resumed like any other run.
"""

from gan_cli.config.epochs import compute_step_limit
from gan_cli.config.field_types import AUTO
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.schema import Config
from gan_cli.training.warm_start import rescale_net
from gan_cli.utils.size import Size

MAX_STAGE_STEPS = 3000
STAGE_TIME_FRACTION = 1 / 3  # of the run's `minutes`


def create_stage_config(config: Config, sample_count: int, has_started: bool = False) -> RawConfig:
    """Return the config of the first stage: the same networks at the size `config.grow_from`.

    The stage uses no trackers, and the cheap feature extractor. It evaluates only its last step,
    unless every.eval is auto.
    A stage that `has_started` keeps its own `net.width`.
    """
    raw_config = config.to_raw()
    backbone = dict(raw_config["backbone"])
    if "size" in backbone:
        backbone["size"] = AUTO
    assert config.grow_from is not None
    final_size = Size.from_config(config.data["size"])
    net = rescale_net(raw_config["net"], final_size, Size.from_config(config.grow_from))
    if has_started and net != raw_config["net"]:
        net["width"] = AUTO
    return raw_config | {
        "net": net,
        "data": raw_config["data"] | {"size": config.grow_from},
        "backbone": backbone,
        "steps": int(min(MAX_STAGE_STEPS, compute_step_limit(raw_config, sample_count))),
        "epochs": None,
        "minutes": STAGE_TIME_FRACTION * config.minutes if config.minutes else None,
        "grow_from": AUTO,
        "judge": "patches",
        "every": raw_config["every"] | {"eval": AUTO if config.every.eval == AUTO else 0},
        "tensorboard": False,
        "wandb": False,
        "mlflow": False,
        "trackers": [],
    }
