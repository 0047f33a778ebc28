"""The Python objects passed to `gan_cli.train` or `gan_cli.load`, which no run directory stores."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_command


@dataclass(frozen=True, eq=False)
class UserObjects:
    """The data and networks of one Python API call. Each is None if it was not passed."""

    data: Any = None
    labels: Any = None
    generator: Any = None
    discriminator: Any = None
    # Values derived from the objects, which all jobs of a sweep share.
    cache: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def names(self) -> list[str]:
        """The names of those of `data`, `generator` and `discriminator` that were passed."""
        required_names = ("data", "generator", "discriminator")
        return [name for name in required_names if getattr(self, name) is not None]

    def get_required(self, name: str) -> Any:
        """Return the object called `name`, or raise UserError if it was not passed."""
        value = getattr(self, name)
        if value is not None:
            return value
        if name == "data":
            fix = "gan_cli.train as data= or, for gan-eval, save it and add data=array data.path="
        else:
            fix = f"gan_cli.train or gan_cli.load, as {name}="
        raise UserError(
            f"This run's {name} is a Python object, which a run directory does not store. "
            f"Pass it to {fix}."
        )


NO_USER_OBJECTS = UserObjects()


def get_required_object_names(raw_config: Mapping[str, Any]) -> list[str]:
    """Return the names of the Python objects that a run with `raw_config` needs."""
    names = []
    if raw_config["data"]["name"] == "memory":
        names.append("data")
    if raw_config["net"]["name"] == "own":
        names += ["generator", "discriminator"]
    return names


def format_train_command(*args: str, object_names: Sequence[str] = ()) -> str:
    """Return a gan-train command line, or a `gan_cli.train` call if there are `object_names`."""
    if not object_names:
        return format_command("gan-train", *args)
    arguments = [json.dumps(arg) for arg in args]
    arguments += [f"{name}=..." for name in object_names]
    return f"gan_cli.train({', '.join(arguments)})"
