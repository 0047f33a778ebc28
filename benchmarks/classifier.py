"""A supervised classifier that evaluates samples and shares nothing with the evaluated runs."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.common import compute_frechet_distance, get_benchmark_cache_directory
from gan_cli.data.standard_datasets import load_train_split
from gan_cli.images.conversion import normalize_pixels
from gan_cli.utils.size import Size

EPOCH_COUNT = 3
HOLDOUT_COUNT = 5000
CONFIDENCE_THRESHOLD = 0.9


def load_or_train_classifier(cache_name: str, images: Tensor, labels: Tensor) -> nn.Sequential:
    """Return a frozen Sequential(trunk, head) classifier, cached under `cache_name`.

    Without cached weights, it is trained on `images` [count, channels, 28, 28] in [-1, 1] and
    `labels` [count].
    """
    torch.manual_seed(0)
    trunk = nn.Sequential(
        nn.Conv2d(images.shape[1], 32, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(1600, 128),
        nn.ReLU(),
    )
    network = nn.Sequential(trunk, nn.Linear(128, int(labels.max()) + 1))
    network.to(images.device, memory_format=torch.channels_last)
    weights_path = get_benchmark_cache_directory() / cache_name
    if not weights_path.exists():
        _train_classifier(network, images, labels)
        torch.save(network.state_dict(), weights_path)
    network.load_state_dict(torch.load(weights_path, map_location=images.device))
    return network.eval().requires_grad_(False)


def _train_classifier(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    """Train `network` in place on `images` [count, channels, 28, 28] and `labels` [count]."""
    batches = []
    for _ in range(EPOCH_COUNT):
        batches.extend(torch.randperm(len(labels)).split(128))
    optimizer = torch.optim.Adam(network.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=len(batches))
    for indices in batches:
        optimizer.zero_grad()
        F.cross_entropy(network(images[indices]), labels[indices]).backward()
        optimizer.step()
        scheduler.step()


class ReferenceClassifier:
    """A classifier of MNIST or Fashion-MNIST, with its held-out real images and their features."""

    def __init__(self, dataset_name: str, root: Path, device: str = "cpu") -> None:
        dataset = load_train_split(dataset_name, root, Size.from_config(28))
        images = normalize_pixels(torch.tensor(dataset.storage)).to(device)
        labels = torch.tensor(dataset.labels, device=device)
        self.trunk, self.head = load_or_train_classifier(
            dataset_name, images[:-HOLDOUT_COUNT], labels[:-HOLDOUT_COUNT]
        )
        self.device = device
        self.real_images = images[-HOLDOUT_COUNT:]
        self.real_labels = labels[-HOLDOUT_COUNT:]
        self.real_features = self.extract_features(self.real_images)

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the trunk's features [count, 128] of `images` [count, 1, 28, 28] in [-1, 1]."""
        return torch.cat([self.trunk(batch.to(self.device)) for batch in images.split(250)])

    def predict_labels(self, images: Tensor) -> Tensor:
        """Return the most probable classes [count] of `images` [count, 1, 28, 28] in [-1, 1]."""
        return self.head(self.extract_features(images)).argmax(1)

    def compute_metrics(self, samples: Tensor) -> dict[str, float]:
        """Return three metrics of `samples` [count, 1, 28, 28] in [-1, 1].

        "recognized" is the fraction of confident predictions, "rarest" the fraction of the rarest
        class, and "frechet" the Frechet distance to the real features.
        """
        features = self.extract_features(samples)
        confidences, predictions = self.head(features).softmax(1).max(1)
        return {
            "recognized": (confidences > CONFIDENCE_THRESHOLD).float().mean().item(),
            "rarest": predictions.bincount(minlength=10).min().item() / len(predictions),
            "frechet": compute_frechet_distance(
                features.cpu().double(), self.real_features.cpu().double()
            ),
        }
