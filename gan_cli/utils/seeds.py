"""Random seeds derived from keys such as (seed, "step", 12), so that no RNG state is saved.

Changing a key changes the results of every run, and breaks the exact resumption of stored ones.
"""

import contextlib
import hashlib
from collections.abc import Iterator

import torch


def derive_seed(*key: int | str) -> int:
    """Return a 63-bit seed that is a hash of `key`."""
    digest = hashlib.blake2b(repr(key).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def create_rng(*key: int | str) -> torch.Generator:
    """Return a new CPU random number generator seeded from `key`."""
    return torch.Generator().manual_seed(derive_seed(*key))


def seed_device(device: torch.device, *key: int | str) -> None:
    """Seed the global RNGs of the CPU and `device` from `key`, faster than `torch.manual_seed`."""
    seed = derive_seed(*key)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[torch.cuda.current_device()].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextlib.contextmanager
def fork_seeded_rng(*key: int | str) -> Iterator[None]:
    """Seed the global CPU RNG from `key` in the block, and restore its state afterward."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(*key))
        yield


def fork_device_rng(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """Return a context that restores the global RNG states of the CPU and `device` on exit."""
    if device.type == "cpu":
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)
