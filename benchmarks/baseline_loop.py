"""The speed baseline: a training loop in plain PyTorch, written as in the tutorials.

It takes its networks, batch size and update counts from a gan-train config. The rest is standard:
torch's own layers, a DataLoader with torchvision's transforms, the default Adam, and fp32.
"""

import argparse
import gzip
import json
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

from benchmarks.layers import use_torch_layers
from gan_cli.config.checks import validate_config
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.raw_config import read_config_file
from gan_cli.config.schema import Config
from gan_cli.data.factory import create_data_module
from gan_cli.images.filters import INPUT_FILTERS
from gan_cli.methods.builder import build_method
from gan_cli.training.builder import prepare_method

WARMUP_STEPS = 3
MNIST_CLASSES = {"mnist": datasets.MNIST, "fashion_mnist": datasets.FashionMNIST}


def create_torchvision_dataset(config: Config) -> Dataset:
    """Return the config's data as a torchvision dataset of images in [-1, 1]."""
    data_config = config.data
    to_tensor = [transforms.ToTensor(), transforms.Normalize([0.5], [0.5])]
    if data_config.name not in MNIST_CLASSES:
        resize = [transforms.Resize(data_config.size), transforms.CenterCrop(data_config.size)]
        directory = dict(data_config).get("path") or data_config.b
        return datasets.ImageFolder(directory, transforms.Compose(resize + to_tensor))
    dataset_class = MNIST_CLASSES[data_config.name]
    with tempfile.TemporaryDirectory() as root:  # torchvision reads only decompressed files.
        raw_directory = Path(root, dataset_class.__name__, "raw")
        raw_directory.mkdir(parents=True)
        for archive in Path(data_config.root, dataset_class.__name__, "raw").glob("train-*.gz"):
            (raw_directory / archive.stem).write_bytes(gzip.decompress(archive.read_bytes()))
            # torchvision only checks that the test files exist.
            (raw_directory / archive.stem.replace("train", "t10k")).touch()
        return dataset_class(root, transform=transforms.Compose(to_tensor))


def iterate_loader_batches(
    dataset: Dataset, batch_size: int, worker_count: int, device: str
) -> Iterator[Tensor]:
    """Yield shuffled batches [batch_size, channels, height, width] of `dataset`, indefinitely."""
    loader = DataLoader(
        dataset,
        batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=worker_count,
        persistent_workers=worker_count > 0,
        pin_memory=device == "cuda",
    )
    while True:
        for images, *_ in loader:
            yield images.to(device, non_blocking=True)


def iterate_memory_batches(dataset: Dataset, batch_size: int, device: str) -> Iterator[Tensor]:
    """Load `dataset` onto `device`, and yield random batches [batch_size, ...] indefinitely."""
    images = torch.cat([batch for batch, _ in DataLoader(dataset, 256)]).to(device)
    while True:
        yield images[torch.randint(len(images), [batch_size], device=device)]


def get_sample_shape(config: Config) -> tuple[int, int, int]:
    """Return (channels, height, width) of the config's images, without loading them."""
    channels = 1 if "mnist" in config.data.name else 3
    return channels, config.data.size, config.data.size


def compute_gradient_norms(logits: Tensor, images: Tensor) -> Tensor:
    """Return the gradient norms [batch] of `logits` [batch] at `images` [batch, ...]."""
    (gradient,) = torch.autograd.grad(logits.sum(), images, create_graph=True)
    return gradient.flatten(1).norm(dim=1)


class BaselineTrainer:
    """Base class that times the `train_step` of its subclasses."""

    def __init__(self, config: Config, device: str) -> None:
        self.config = config
        self.device = device

    def train_step(self, batches: Iterator[Tensor]) -> None:
        """Run one training step on the next items of `batches`."""
        raise NotImplementedError

    def measure_steps_per_second(self, batches: Iterator[Tensor], seconds: float) -> float:
        """Warm up, train on `batches` for `seconds`, and return the steps per second."""
        for _ in range(WARMUP_STEPS):
            self.train_step(batches)
        step_count = 0
        start_time = self._get_synchronized_time()
        while time.perf_counter() - start_time < seconds:
            self.train_step(batches)
            step_count += 1
        return step_count / (self._get_synchronized_time() - start_time)

    def _create_optimizer(self, parameters: list[torch.nn.Parameter]) -> torch.optim.Adam:
        optim = self.config.optim
        return torch.optim.Adam(parameters, optim.lr, (optim.beta1, optim.beta2))

    def _get_synchronized_time(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


class BaselineGANTrainer(BaselineTrainer):
    """Trains an unconditional GAN with hand-written non-saturating, WGAN-GP or RpGAN losses."""

    def __init__(self, config: Config, device: str) -> None:
        super().__init__(config, device)
        info = DatasetInfo(
            modality=Modality.IMAGES,
            fingerprint="",
            sample_count=0,
            sample_shape=get_sample_shape(config),
        )
        method = build_method(config, info)
        self.shapes = method.shapes
        self.generator = use_torch_layers(method.generator).to(device)
        self.discriminator = use_torch_layers(method.discriminator).to(device)
        self.generator_optimizer = self._create_optimizer(list(self.generator.parameters()))
        self.discriminator_optimizer = self._create_optimizer(list(self.discriminator.parameters()))

    def train_step(self, batches: Iterator[Tensor]) -> None:
        """Run each discriminator update on the next of `batches`, then one generator update."""
        for _ in range(self.config.schedule.critic_steps):
            real = next(batches)
            with torch.no_grad():
                fake = self._generate_batch()
            self.discriminator_optimizer.zero_grad()
            self._compute_discriminator_loss(real, fake).backward()
            self.discriminator_optimizer.step()
        self.generator_optimizer.zero_grad()
        self._compute_generator_loss(real).backward()
        self.generator_optimizer.step()

    def _generate_batch(self) -> Tensor:
        z = torch.randn(self.config.batch_size, self.config.net.latent, device=self.device)
        return self.generator(z)

    def _compute_discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """Return the scalar discriminator loss on the images `real` and `fake`, each [batch, ...].

        The Wasserstein loss includes WGAN-GP's penalty, and the relativistic loss R1 and R2.
        """
        discriminator = self.discriminator
        if self.config.loss.name == "non_saturating":
            return F.softplus(-discriminator(real)).mean() + F.softplus(discriminator(fake)).mean()
        weight = self.config.penalty["weight"]
        if self.config.loss.name == "wasserstein":
            epsilon = torch.rand(len(real), 1, 1, 1, device=self.device)
            interpolated = (epsilon * real + (1 - epsilon) * fake).requires_grad_()
            norms = compute_gradient_norms(discriminator(interpolated), interpolated)
            penalty = (norms - 1).square().mean()
            return discriminator(fake).mean() - discriminator(real).mean() + weight * penalty
        real = real.clone().requires_grad_()
        fake = fake.requires_grad_()
        real_logits = discriminator(real)
        fake_logits = discriminator(fake)
        r1 = compute_gradient_norms(real_logits, real) ** 2
        r2 = compute_gradient_norms(fake_logits, fake) ** 2
        return (F.softplus(fake_logits - real_logits) + weight / 2 * (r1 + r2)).mean()

    def _compute_generator_loss(self, real: Tensor) -> Tensor:
        """Return the scalar generator loss on a new batch.

        Only the relativistic loss reads the images `real` [batch, ...].
        """
        fake_logits = self.discriminator(self._generate_batch())
        if self.config.loss.name == "relativistic":
            with torch.no_grad():
                real_logits = self.discriminator(real)
            return F.softplus(real_logits - fake_logits).mean()
        if self.config.loss.name == "wasserstein":
            return -fake_logits.mean()
        return F.softplus(-fake_logits).mean()


class BaselineMethodTrainer(BaselineTrainer):
    """Trains a model with its Method's losses, on torch's layers and the default Adam."""

    def __init__(self, config: Config, device: str) -> None:
        super().__init__(config, device)
        data_module = create_data_module(config.data)
        method, _ = prepare_method(config, data_module, torch.device(device), torch.float32)
        self.phases = use_torch_layers(method).phases()
        self.optimizers = [self._create_optimizer(phase.parameters) for phase in self.phases]

    def train_step(self, batches: Iterator[Tensor]) -> None:
        """Run the discriminator updates on new batches, and the generator's on the last one."""
        discriminator_update, generator_update = zip(self.phases, self.optimizers, strict=True)
        updates = [discriminator_update] * self.config.schedule.critic_steps + [generator_update]
        for phase, optimizer in updates:
            if phase.player == "discriminator":
                batch = self._load_batch(batches)
            optimizer.zero_grad()
            losses, _ = phase.compute(batch)
            sum(losses.values()).backward()
            optimizer.step()

    def _load_batch(self, batches: Iterator[Tensor]) -> dict[str, Tensor]:
        """Return the next images of `batches` as a dict with the keys that the Method expects."""
        if self.config.data.name == "two_folders":  # One dataset serves as both domains.
            return {"a": next(batches), "b": next(batches)}
        if self.config.data.name == "pairs":
            targets = next(batches)
            return {"a": INPUT_FILTERS[self.config.data.derive](targets), "b": targets}
        # The values of labels and row indices do not affect the step time.
        indices = torch.randint(10, [self.config.batch_size], device=self.device)
        return {"real": next(batches), "labels": indices, "rows": indices}


def create_baseline_trainer(config: Config, device: str) -> BaselineTrainer:
    """Return a BaselineGANTrainer for a plain unconditional GAN, else a BaselineMethodTrainer."""
    is_unconditional_gan = config.model.method == "gan" and not config.model.conditional
    if is_unconditional_gan and config.backbone.name == "none":
        return BaselineGANTrainer(config, device)
    return BaselineMethodTrainer(config, device)


def main() -> None:
    """Print the throughput and peak memory as JSON, at the best number of DataLoader workers."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="a run's config.yaml")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    config = validate_config(read_config_file(args.config))
    trainer = create_baseline_trainer(config, args.device)
    dataset = create_torchvision_dataset(config)

    throughputs = {}
    for worker_count in args.workers:
        batches = iterate_loader_batches(dataset, config.batch_size, worker_count, args.device)
        throughputs[worker_count] = trainer.measure_steps_per_second(batches, args.seconds)
        batches.close()
    best_worker_count = max(throughputs, key=throughputs.get)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    batches = iterate_memory_batches(dataset, config.batch_size, args.device)
    results = {
        "steps_per_second": throughputs[best_worker_count],
        "worker_count": best_worker_count,
        "in_memory_steps_per_second": trainer.measure_steps_per_second(batches, args.seconds),
        "peak_bytes": peak_bytes,
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
