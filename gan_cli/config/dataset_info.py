"""The description of a dataset that configs, networks and checkpoints depend on."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gan_cli.config.domain_description import SINGLE_DOMAIN, DomainDescription
from gan_cli.utils.errors import UserError


class Modality(enum.StrEnum):
    """The kind of samples in a dataset. Checkpoints store the value under the key "kind"."""

    IMAGES = "pictures"
    IMAGE_ARRAY = "array"
    PAIRED_IMAGES = "paired"
    UNPAIRED_IMAGES = "unpaired"
    POINTS = "points"
    VECTORS = "vectors"


@dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    """Metadata of a training set. It contains no sample and no file name."""

    modality: Modality
    fingerprint: str
    sample_count: int
    sample_shape: tuple[int, ...]  # (channels, height, width), or (dim,) for points and vectors
    classes: list[str] = field(default_factory=list)
    class_counts: list[int] = field(default_factory=list)
    class_fingerprints: list[str] = field(default_factory=list)
    normalization: dict[str, Any] | None = None  # arrays only: their layout and value range
    input_channels: int = 0  # paired images only
    palette: list[Any] | None = None  # paired images, if data.rules < 3: the targets' colors
    # The format of the image files of SINGLE_DOMAIN, or of "a" and "b". It is empty for other data,
    # and if data.rules is under 3.
    domains: dict[str, DomainDescription] = field(default_factory=dict)

    # The remaining fields serve a run that has loaded its data. Checkpoints do not store them.
    capabilities: frozenset[str] = frozenset()  # what components can require of the data
    tags: frozenset[str] = frozenset()  # those that select rules of the `tuned` table
    is_photographic: bool = False  # whether features pretrained on photos suit the samples
    requires_fp32: bool = False  # whether bf16 is too coarse for the samples
    # For each range key, such as "data.range": the black and white levels of high-bit-depth files.
    value_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    # What "auto" stands for in keys such as "data.size", which the files determine.
    detected_values: dict[str, Any] = field(default_factory=dict)
    unused_range_keys: tuple[str, ...] = ()  # range keys whose files all have 8 bits
    min_domain_sample_count: int = 0  # unpaired images only
    evaluation_sample_count: int = 0  # paired images only: the pairs that are scored

    @property
    def channels(self) -> int:
        """The number of channels of an image, or the dimension of a vector."""
        return self.sample_shape[0]

    @property
    def output_domains(self) -> list[DomainDescription]:
        """The saved descriptions of the domains that the generator produces."""
        if self.modality is Modality.PAIRED_IMAGES and self.domains:
            return [self.domains["b"]]
        return list(self.domains.values())

    def get_domain(self, domain: str = SINGLE_DOMAIN) -> DomainDescription:
        """Return the description of `domain`. If none was saved, 8-bit images are assumed."""
        if domain in self.domains:
            return self.domains[domain]
        channels = self.input_channels if domain == "a" and self.input_channels else self.channels
        return DomainDescription(channels=channels, has_alpha=channels == 4)

    def to_dict(self) -> dict[str, Any]:
        """Return the entry that a checkpoint stores under "data"."""
        stored: dict[str, Any] = {
            "kind": self.modality.value,
            "fingerprint": self.fingerprint,
            "count": self.sample_count,
            "channels": self.channels,
            "size": list(self.sample_shape[1:]),
            "classes": self.classes,
            "class_counts": self.class_counts,
            "class_prints": self.class_fingerprints,
        }
        if self.normalization is not None:
            stored["units"] = self.normalization
        if self.palette is not None:
            stored["input_channels"] = self.input_channels
            stored["palette"] = self.palette
        if self.domains:
            stored["domains"] = {name: domain.to_dict() for name, domain in self.domains.items()}
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Return the DatasetInfo for `stored`, the "data" entry of a checkpoint.

        Raises:
            UserError: If a later version wrote a modality that this one does not have.
        """
        if stored["kind"] not in Modality:
            raise UserError(
                f"The checkpoint has the unknown modality {stored['kind']}. Upgrade gan-train."
            )
        return cls(
            modality=Modality(stored["kind"]),
            fingerprint=stored["fingerprint"],
            sample_count=stored["count"],
            sample_shape=(stored["channels"], *stored["size"]),
            classes=stored["classes"],
            class_counts=stored["class_counts"],
            class_fingerprints=stored.get("class_prints", []),
            normalization=stored.get("units"),
            input_channels=stored.get("input_channels", 0),
            palette=stored.get("palette"),
            domains={
                name: DomainDescription.from_dict(domain)
                for name, domain in stored.get("domains", {}).items()
            },
        )
