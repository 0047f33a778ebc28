"""The checkpoint format: a dict of tensors and plain values, loaded without executing code."""

import contextlib
import io
import json
import pickle
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.raw_config import RawConfig
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.migrations import FORMAT_VERSION, migrate_checkpoint
from gan_cli.runs.redaction import redact_paths, restore_paths
from gan_cli.utils.errors import ErrorCode, TrainingError, UserError
from gan_cli.utils.files import open_atomic
from gan_cli.utils.formatting import format_path
from gan_cli.utils.memory_errors import is_out_of_memory_error

REQUIRED_KEYS = frozenset({"format", "config", "data", "step", "ema"})
# The metadata key under which a .safetensors export stores all of REQUIRED_KEYS but the weights.
EXPORT_METADATA_KEY = "snapshot"


class CorruptCheckpointError(UserError):
    """The content of a file proves that it is corrupt, or is not a gan-train checkpoint."""


class MissingCheckpointError(UserError):
    """A checkpoint file does not exist. A running job's retention may have just deleted it."""


class CheckpointReadError(TrainingError):
    """A checkpoint could not be loaded for a reason that is no evidence of corruption."""

    code = ErrorCode.READ_FAILED


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """The state that resuming requires in addition to the averaged generator."""

    batch_count: int  # the batches consumed so far
    seconds: float  # the training time so far
    method_state: dict[str, Tensor]
    backbone_fingerprint: str | None  # saved instead of the frozen backbone's weights
    optimizer_states: dict[str, Any]  # by phase name


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A run's state after `step` steps.

    Attributes:
        raw_config: The resolved config of the run.
        dataset_info: The stored part of the training set's metadata.
        step: The number of completed generator updates.
        ema_state: The state dict of the averaged generator.
        training_state: None for a generator snapshot or an export, which cannot be resumed.
        score: The score at `step`. Only best.pt has one.
        memorization_rate: The `copies` metric that accompanies `score`, if it was computed.
        format_version: The format of the file that the checkpoint was loaded from.
        is_redacted: Whether the paths in `raw_config` are reduced to their base names.
    """

    raw_config: RawConfig
    dataset_info: DatasetInfo
    step: int
    ema_state: dict[str, Tensor]
    training_state: TrainingState | None = None
    score: float | None = None
    memorization_rate: float | None = None
    format_version: int = FORMAT_VERSION
    is_redacted: bool = False

    @property
    def metrics(self) -> dict[str, float]:
        """The score and the memorization rate by their logged names, where they are present."""
        metrics = {"score": self.score, "copies": self.memorization_rate}
        return {name: value for name, value in metrics.items() if value is not None}

    def get_training_state(self) -> TrainingState:
        """Return the training state, or raise UserError if this is a snapshot or an export."""
        if self.training_state is None:
            raise UserError(
                f"The checkpoint of step {self.step} contains only a generator. Use it with init=."
            )
        return self.training_state

    def redact(self, transient_keys: Collection[str] = ()) -> Self:
        """Return a copy that is safe to share, without local paths or the `transient_keys`.

        Transient state includes CycleGAN's image pools, in which training photos are recognizable.
        """
        training_state = self.training_state
        if training_state is not None:
            method_state = {
                key: tensor
                for key, tensor in training_state.method_state.items()
                if key not in transient_keys
            }
            training_state = replace(training_state, method_state=method_state)
        return replace(
            self,
            raw_config=redact_paths(self.raw_config),
            training_state=training_state,
            format_version=FORMAT_VERSION,
            is_redacted=True,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the dict that a checkpoint file stores."""
        stored: dict[str, Any] = {
            "format": self.format_version,
            "config": self.raw_config,
            "data": self.dataset_info.to_dict(),
            "step": self.step,
        }
        if self.training_state is None:
            stored["ema"] = self.ema_state
        else:
            stored["draws"] = self.training_state.batch_count
            stored["seconds"] = self.training_state.seconds
            stored["method"] = self.training_state.method_state
            stored["backbone"] = self.training_state.backbone_fingerprint
            stored["ema"] = self.ema_state
            stored["optimizers"] = self.training_state.optimizer_states
        stored |= self.metrics
        if self.is_redacted:
            stored["placeless"] = True
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Parse the migrated dict of a checkpoint file."""
        training_state = None
        if "method" in stored:
            training_state = TrainingState(
                batch_count=stored["draws"],
                seconds=stored["seconds"],
                method_state=stored["method"],
                backbone_fingerprint=stored.get("backbone"),
                optimizer_states=stored["optimizers"],
            )
        return cls(
            raw_config=stored["config"],
            dataset_info=DatasetInfo.from_dict(stored["data"]),
            step=stored["step"],
            ema_state=stored["ema"],
            training_state=training_state,
            score=stored.get("score"),
            memorization_rate=stored.get("copies"),
            format_version=stored["format"],
            is_redacted=stored.get("placeless", False),
        )


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write `checkpoint` to `path` atomically, with its tensors on the CPU."""
    # Serialize in memory, because torch.save turns a full disk's OSError into an obscure error.
    buffer = io.BytesIO()
    torch.save(_move_to_cpu(checkpoint.to_dict()), buffer)
    with open_atomic(path) as file:
        file.write(buffer.getbuffer())


def _move_to_cpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _move_to_cpu(item) for key, item in value.items()}
    return value.cpu() if isinstance(value, Tensor) else value


def load_checkpoint(path: Path) -> Checkpoint:
    """Load a .pt checkpoint or a .safetensors export, and migrate it to the current format.

    A redacted checkpoint that is still in its run directory gets its paths from config.yaml.

    Raises:
        MissingCheckpointError: If the file does not exist.
        CorruptCheckpointError: If the file is corrupt or not a checkpoint.
        CheckpointReadError: If an I/O or allocation error occurs. The file may be intact.
        UserError: If a later version of gan-train wrote the file, or it is unsafe to unpickle.
    """
    checkpoint = Checkpoint.from_dict(migrate_checkpoint(_read_validated_dict(path)))
    run = RunDirectory(path.parent.parent)
    if checkpoint.is_redacted and run.exists:
        with contextlib.suppress(UserError):  # sampling works without the paths
            raw_config = restore_paths(checkpoint.raw_config, run.read_config())
            return replace(checkpoint, raw_config=raw_config, is_redacted=False)
    return checkpoint


def _read_validated_dict(path: Path) -> dict[str, Any]:
    """Return the dict stored at `path`, after checking its format version and its keys."""
    is_export = path.suffix.lower() == ".safetensors"
    with _translate_read_errors(path):
        stored = _read_export(path) if is_export else _read_torch_file(path)
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise _create_corruption_error(path)
    if stored["format"] > FORMAT_VERSION:
        raise UserError(
            f"{format_path(path)} has format {stored['format']}, which a newer gan-train wrote. "
            "Upgrade gan-train."
        )
    if not stored.keys() >= REQUIRED_KEYS:
        raise _create_corruption_error(path)
    return stored


def _create_corruption_error(path: Path) -> CorruptCheckpointError:
    return CorruptCheckpointError(
        f"{format_path(path)} is corrupt, or is not a gan-train checkpoint."
    )


@contextlib.contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    """Classify the errors of loading `path`. An unknown error never counts as corruption."""
    display_path = format_path(path)
    try:
        yield
    except UserError:
        raise
    except FileNotFoundError:
        raise MissingCheckpointError(f"{display_path} does not exist.") from None
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise _create_corruption_error(path) from error
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{display_path} is not a gan-train checkpoint: it contains objects other than "
            "tensors and plain values, and loading those could execute code."
        ) from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise CheckpointReadError(
            f"{display_path} could not be loaded ({cause}). The file is unchanged and may be "
            "intact. Repeat the command or, if the error persists, name another checkpoint."
        ) from error


def _read_torch_file(path: Path) -> Any:
    """Return the object that torch.save wrote to `path`, after verifying the archive's CRCs."""
    # All I/O comes first, because zipfile would report an I/O error as an invalid archive.
    buffer = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(buffer) as archive:
            has_pickle = any(name.endswith("/data.pkl") for name in archive.namelist())
            is_intact = has_pickle and archive.testzip() is None
    except MemoryError:
        raise
    except Exception as error:  # the type depends on which header field is invalid
        raise _create_corruption_error(path) from error
    if not is_intact:
        raise _create_corruption_error(path)
    buffer.seek(0)
    return torch.load(buffer, map_location="cpu", weights_only=True, mmap=False)


def _read_export(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if EXPORT_METADATA_KEY not in metadata:
        raise UserError(
            f"{format_path(path)} contains weights, but not the config that they belong to. "
            "If it is from a run, export it again with gan-export."
        )
    return json.loads(metadata[EXPORT_METADATA_KEY]) | {"ema": safetensors.torch.load_file(path)}


def create_export_metadata(
    raw_config: RawConfig, dataset_info: DatasetInfo, step: int
) -> dict[str, str]:
    """Return the redacted metadata with which `load_checkpoint` can open a .safetensors export."""
    snapshot = Checkpoint(raw_config=raw_config, dataset_info=dataset_info, step=step, ema_state={})
    stored = snapshot.redact().to_dict()
    del stored["ema"]
    return {EXPORT_METADATA_KEY: json.dumps(stored)}


@contextlib.contextmanager
def translate_state_dict_errors() -> Iterator[None]:
    """Raise UserError if a saved state dict does not match the networks in the block.

    This happens when a user's or a plug-in's modules have changed since the weights were saved.
    """
    try:
        yield
    except (RuntimeError, KeyError) as error:
        if is_out_of_memory_error(error):
            raise
        # torch puts a heading on the first line, and the first mismatch on the second.
        detail = str(error).splitlines()[:2][-1].strip()
        raise UserError(f"The run's weights do not match these networks: {detail}") from None
