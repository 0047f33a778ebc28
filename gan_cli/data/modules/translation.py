"""The base class of the data modules for image-to-image translation."""

from gan_cli.config.domain_description import DomainDescription
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.modules.images import ImageDataModule
from gan_cli.images.value_range import ValueRange

MAX_EVALUATION_IMAGES = 256  # per domain, for one score


class TranslationDataModule(ImageDataModule):
    """Images in the two domains "a" and "b", either paired or unpaired.

    Args:
        train_dataset: The domain that determines the sample shape.
        domains: The training images of each domain that is read from files.
    """

    def __init__(self, train_dataset: ImageDataset, domains: dict[str, ImageDataset]) -> None:
        super().__init__(train_dataset)
        self.domains = domains

    @property
    def file_digests(self) -> dict[str, str]:
        """The content digest of each source file, whose name is prefixed with its domain."""
        return {
            f"{domain}/{name}": digest
            for domain, dataset in self.domains.items()
            for name, digest in dataset.file_digests.items()
        }

    def _get_domains(self) -> dict[str, DomainDescription]:
        return {
            domain: dataset.description
            for domain, dataset in sorted(self.domains.items())
            if dataset.description
        }

    def _get_value_ranges(self) -> dict[str, ValueRange | None]:
        return {
            f"data.{domain}_range": dataset.value_range for domain, dataset in self.domains.items()
        }
