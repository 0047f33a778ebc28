"""The data module for paired translation, in which each input has one target."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from gan_cli.config.components.data import PairsDataOptions
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.domain_description import MAX_CLASS_COUNT, DomainDescription
from gan_cli.config.field_types import AUTO, Trait
from gan_cli.config.schema import DataConfig
from gan_cli.data import settings
from gan_cli.data.content_split import find_unseen_samples, select_holdout
from gan_cli.data.identity import get_sample_ids
from gan_cli.data.image_folder import has_test_split
from gan_cli.data.loaders import LoaderOptions, PairedLoader
from gan_cli.data.modules.base import OverfittingBatches
from gan_cli.data.modules.translation import MAX_EVALUATION_IMAGES, TranslationDataModule
from gan_cli.data.paired_dataset import PairedDataset
from gan_cli.data.pairing import DomainFiles, derive_pairs, match_pairs
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.data.splits import check_holdout_overlap, is_split_by_content, split_pairs
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.filters import INPUT_FILTERS
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_path
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.log import logger

DEFAULT_HOLDOUT_FRACTION = 0.1
TAG_BY_DERIVE = {"grey": "colouriser", "low_res": "enlarger"}  # tags of the `tuned` config table


class PairedDataModule(TranslationDataModule):
    """Pairs of an input image and its target image.

    `train_dataset` holds the training targets, with a fingerprint that covers both domains.

    Args:
        pairs: The pairs, from which `apply_holdout` may still remove a holdout set.
        test_pairs: The pairs of the test split or of the directory data.holdout. Without any,
            data.holdout=null holds out DEFAULT_HOLDOUT_FRACTION, up to MAX_EVALUATION_IMAGES pairs.
        derive: The name of the filter that computes the inputs, or None if they are files.
        jitter: Whether the loader shifts each pair at random.

    Attributes:
        train_pairs: The pairs to train on.
        evaluation_pairs: The holdout pairs, or `train_pairs` if `holdout_count` is 0.
    """

    modality = Modality.PAIRED_IMAGES
    capabilities = frozenset({Trait.IMAGES, Trait.PAIRS})

    def __init__(
        self,
        pairs: PairedDataset,
        test_pairs: PairedDataset | None,
        derive: str | None,
        jitter: bool,
    ) -> None:
        self.derive = derive
        self.jitter = jitter
        self.train_pairs = pairs
        self.evaluation_pairs = pairs
        self.holdout_count = 0
        self._test_pairs = test_pairs
        super().__init__(pairs.targets, pairs.domains)

    @functools.cached_property
    def palette(self) -> list[list[int]]:
        """The colors of the training targets if they are label maps without a description."""
        if self.derive or self.train_pairs.targets.description:
            return []
        return self.train_pairs.extract_palette()

    def apply_holdout(self, config: DataConfig, record: SplitRecord = EMPTY_SPLIT_RECORD) -> None:
        """Hold out the test pairs or, if there are none, a fraction of the pairs."""
        self.split_record = record
        hashed_texts = [dataset.fingerprint for dataset in self.domains.values()]
        fraction = None if isinstance(config.holdout, str) else config.holdout
        if is_split_by_content(config.rules, record):
            holdout_pairs = self._select_unseen_test_pairs() or self._split_by_content(fraction)
            holdout_text = compute_fingerprint(_get_pair_ids(holdout_pairs).tobytes())
        else:
            holdout_pairs, holdout_text = self._split_by_position(fraction)
        self.holdout_count = len(holdout_pairs)
        self.evaluation_pairs = holdout_pairs or self.train_pairs
        self.domains = self.train_pairs.domains
        hashed_texts.append(f"{self.derive} {holdout_text}")
        fingerprint = compute_fingerprint("".join(hashed_texts).encode())
        self.train_dataset = dataclasses.replace(self.train_pairs.targets, fingerprint=fingerprint)
        self._clear_cached_properties()

    def create_split_record(self) -> SplitRecord:
        return self.split_record.add_training_samples(_get_pair_ids(self.train_pairs))

    def _select_unseen_test_pairs(self) -> PairedDataset | None:
        """Return the test pairs whose input and target are not those of a training pair."""
        if self._test_pairs is None:
            return None
        test_domains = list(self._test_pairs.domains.values())
        is_unseen = find_unseen_samples(
            test_domains, list(self.domains.values()), self.split_record
        )
        if not is_unseen.all():
            logger.info(
                f"Skipped {np.sum(~is_unseen):,} of the {len(is_unseen):,} test pairs, because "
                "they share an image with the training data."
            )
        return self._test_pairs.select_subset(np.flatnonzero(is_unseen))

    def _split_by_content(self, fraction: float | None) -> PairedDataset:
        """Remove the pairs that `select_holdout` chooses from `train_pairs`, and return them."""
        pairs = self.train_pairs
        if fraction == 0:
            return pairs.select_subset(np.arange(0))
        count = max(1, compute_holdout_count(len(pairs), fraction))
        fraction = fraction or DEFAULT_HOLDOUT_FRACTION
        is_holdout = select_holdout(list(self.domains.values()), fraction, count, self.split_record)
        self.train_pairs = pairs.select_subset(np.flatnonzero(~is_holdout))
        holdout_pairs = pairs.select_subset(np.flatnonzero(is_holdout))
        holdout_ids = _get_pair_ids(holdout_pairs)
        self.split_record = self.split_record.add_holdout_samples(holdout_ids, fraction)
        return holdout_pairs

    def _split_by_position(self, fraction: float | None) -> tuple[PairedDataset, str]:
        """Split as for data.rules under 3. Return the holdout pairs and their fingerprint text."""
        if self._test_pairs is not None:
            return self._test_pairs, str(len(self._test_pairs))
        count = compute_holdout_count(len(self.train_pairs), fraction)
        is_rounded_up = count == 0 and fraction != 0
        self.train_pairs, holdout_pairs = split_pairs(
            self.train_pairs, 1 if is_rounded_up else count
        )
        return holdout_pairs, "True" if is_rounded_up else str(count)

    @property
    def is_photographic(self) -> bool:
        """Whether features pretrained on photos suit the targets, which measurements are not."""
        is_measurement = any(target.is_measurement for target in self._get_outputs())
        return super().is_photographic and not is_measurement

    def describe(self) -> str:
        counts = f"{self.sample_count:,} pairs and {self.holdout_count:,} held out"
        return f"{counts}, {self._describe_format()}"

    def get_overfitting_batches(self, count: int) -> OverfittingBatches | None:
        """Return up to `count` pairs of each split, or None if no pair is held out."""
        if self.holdout_count == 0:
            return None
        count = min(count, self.holdout_count)
        return OverfittingBatches(
            train=list(self.train_pairs.iter_batches(count)),
            holdout=list(self.evaluation_pairs.iter_batches(count)),
        )

    def _create_loader(self, options: LoaderOptions) -> PairedLoader:
        return PairedLoader(self.train_pairs, options, self.jitter)

    def _create_info(self) -> DatasetInfo:
        first_input = self.train_pairs.load_pairs(np.arange(1))["a"]
        return dataclasses.replace(
            super()._create_info(),
            input_channels=first_input.shape[1],
            palette=self.palette,
            evaluation_sample_count=len(self.evaluation_pairs),
        )

    def _get_domains(self) -> dict[str, DomainDescription]:
        domains = super()._get_domains()
        if not (self.derive and domains):
            return domains
        inputs = domains["b"]
        if self.derive != "low_res":
            inputs = dataclasses.replace(inputs, channels=1, has_alpha=False)
        return {"a": inputs} | domains

    def _get_detected_values(self) -> dict[str, Any]:
        values = super()._get_detected_values() | {"data.a_channels": None}
        if self.derive:
            return values
        domains = self._get_domains()
        input_channels = domains["a"].channels if domains else self.domains["a"].channels
        if input_channels != values["data.channels"]:
            values["data.a_channels"] = input_channels
        if domains:
            label_domains = "".join(name for name in domains if domains[name].is_label_map)
            values["data.labels"] = {"": "none", "ab": "both"}.get(label_domains, label_domains)
        return values

    def _get_tags(self) -> set[str]:
        tags = super()._get_tags()
        if self.derive in TAG_BY_DERIVE:
            tags.add(TAG_BY_DERIVE[self.derive])
        for target in self._get_outputs():
            if target.is_label_map:
                tags.add("labels")
            if target.is_measurement:
                tags.add("measurements")
        return tags


def _get_pair_ids(pairs: PairedDataset) -> np.ndarray:
    return get_sample_ids(list(pairs.domains.values()))


def compute_holdout_count(pair_count: int, fraction: float | None) -> int:
    """Return the number of pairs that data.holdout=`fraction` holds out, which can be 0."""
    if fraction is None:
        return round(min(MAX_EVALUATION_IMAGES, DEFAULT_HOLDOUT_FRACTION * pair_count))
    return round(fraction * pair_count)


def build_pairs(options: PairsDataOptions) -> PairedDataModule:
    """Load data=pairs from two directories, from side-by-side images, or from targets alone."""
    _validate_sources(options)
    _validate_derive(options)
    domains = ("b",) if options.derive else settings.DOMAINS
    sources = {
        domain: Path(options.path or getattr(options, settings.get_source_domain(options, domain)))
        for domain in domains
    }
    files = _decode_training_files(sources, options)
    pairs = _pair_files(files, options)

    holdout = None
    if isinstance(options.holdout, str):
        holdout_sources = {domain: _find_holdout_source(options, domain) for domain in domains}
        holdout = _load_holdout_pairs(holdout_sources, files, options)
        check_holdout_overlap(holdout.targets, pairs.targets, options.holdout)
    elif options.holdout is None and _has_test_splits(sources, options):
        holdout = _load_holdout_pairs(sources, files, options, test_split=True)
    return PairedDataModule(pairs, holdout, options.derive, options.jitter)


def _decode_training_files(
    sources: dict[str, Path], options: PairsDataOptions
) -> dict[str, DomainFiles]:
    """Decode the directory of each domain in `sources`, at the size that suits the targets."""
    cache_directory = settings.get_cache_directory(options)
    target_options = settings.get_pair_decode_options(options, "b")
    files = {"b": DomainFiles(sources["b"], target_options, cache_directory)}
    if options.derive == "grey":
        files["b"] = _ensure_color_targets(files["b"], target_options, cache_directory)
    if "a" in sources:
        input_options = dataclasses.replace(
            settings.get_pair_decode_options(options, "a"),
            size=files["b"].decoded.options.size,
            infers_size=False,
        )
        files["a"] = DomainFiles(sources["a"], input_options, cache_directory)
    for domain, domain_files in files.items():
        description = domain_files.decoded.options.description
        if options.labels in (domain, "both") and description and not description.is_label_map:
            logger.warning(
                f"data.labels={options.labels}, but {format_path(sources[domain])} does not have "
                f"2 to {MAX_CLASS_COUNT} colors in lossless files. Its images are resized like "
                "label maps, but are not trained on as classes."
            )
    return files


def _ensure_color_targets(
    targets: DomainFiles, requested_options: DecodeOptions, cache_directory: Path
) -> DomainFiles:
    """Return `targets` in RGB without alpha, as data.derive=grey needs, or raise UserError."""
    options = targets.decoded.options
    if options.channels == 3 and not (options.description and options.description.has_alpha):
        return targets
    if not requested_options.infers_channels:
        raise UserError(
            f"data.derive=grey needs targets in color, with 3 channels instead of "
            f"{options.channels}. Use data.channels=3."
        )
    if options.description and options.description.color_channels != 3:
        raise UserError(
            f"data.derive=grey needs targets in color, but the images in "
            f"{format_path(targets.source)} have {options.description.color_channels} channel(s)."
        )
    opaque_options = dataclasses.replace(requested_options, channels=3, infers_channels=False)
    return DomainFiles(targets.source, opaque_options, cache_directory)


def _load_holdout_pairs(
    sources: dict[str, Path],
    training_files: dict[str, DomainFiles],
    options: PairsDataOptions,
    test_split: bool = False,
) -> PairedDataset:
    """Load the pairs in `sources` with the size and the descriptions of `training_files`."""
    files = {}
    for domain, source in sources.items():
        decode_options = training_files[domain].decoded.options
        if not decode_options.keeps_precision:  # stored runs measure each split's own range
            decode_options = settings.get_pair_decode_options(options, domain)
        decode_options = dataclasses.replace(decode_options, test_split=test_split)
        files[domain] = DomainFiles(source, decode_options, settings.get_cache_directory(options))
    return _pair_files(files, options)


def _pair_files(files: dict[str, DomainFiles], options: PairsDataOptions) -> PairedDataset:
    if options.derive:
        return derive_pairs(files["b"], INPUT_FILTERS[options.derive])
    return match_pairs(inputs=files["a"], targets=files["b"])


def _has_test_splits(sources: dict[str, Path], options: PairsDataOptions) -> bool:
    return all(
        has_test_split(source.resolve(), settings.get_pair_decode_options(options, domain))
        for domain, source in sources.items()
    )


def _find_holdout_source(options: PairsDataOptions, domain: str) -> Path:
    """Return the directory within data.holdout that has the images of `domain`."""
    if options.a:
        return settings.find_domain_holdout_directory(
            options, settings.get_source_domain(options, domain)
        )
    return Path(str(options.holdout))


def _validate_sources(options: PairsDataOptions) -> None:
    """Raise UserError unless `options` specify the pairs in exactly one of the three forms."""
    set_keys = {key for key in ("a", "b", "path", "derive") if getattr(options, key)}
    if set_keys not in ({"a", "b"}, {"path"}, {"b", "derive"}):
        raise UserError(
            "data=pairs takes data.a and data.b, two directories with matching file names; or "
            "data.path, a directory of side-by-side images; or data.b and data.derive=grey, edges "
            "or low_res."
        )
    if options.a and options.b and Path(options.a).resolve() == Path(options.b).resolve():
        raise UserError(
            "data.a and data.b are the same directory. For side-by-side images use data.path. To "
            "compute the inputs from the targets, use data.b with data.derive."
        )


def _validate_derive(options: PairsDataOptions) -> None:
    """Raise UserError if data.derive is set and another option conflicts with it."""
    if not options.derive:
        return
    for key in ("a_channels", "a_range", "labels", "swap"):
        if getattr(options, key) not in (AUTO, None, False):
            raise UserError(
                f"data.{key} has no effect with data.derive={options.derive}. Remove it."
            )
