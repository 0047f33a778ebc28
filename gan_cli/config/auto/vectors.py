"""The "auto" values of point sets and vector datasets that the rule tables do not set."""

from gan_cli.config.auto.resolver import AutoResolver
from gan_cli.config.dataset_info import DatasetInfo

DEFAULT_INTERVALS = {"log": 50, "sample": 250, "max_eval": 500, "checkpoint": 2000}  # in steps
MAX_LATENT_DIM = 128


def resolve_point_values(resolver: AutoResolver, info: DatasetInfo) -> None:
    """Resolve `augment` and the `every` section in `resolver`. `info` is unused."""
    resolver.fill_from_rules("augment.name", default="none")
    for name, interval in DEFAULT_INTERVALS.items():
        resolver.fill_from_rules(f"every.{name}", default=interval)


def resolve_vector_values(resolver: AutoResolver, info: DatasetInfo) -> None:
    """Resolve the keys of a point set, and enlarge the nets for high-dimensional vectors."""
    vector_dim = info.channels
    if vector_dim > 256:
        width_factor = 4
    elif vector_dim > 16:
        width_factor = 2
    else:
        width_factor = 1
    min_latent_dim = min(vector_dim, MAX_LATENT_DIM)
    reason = "scaled to the vector dimension"
    resolver.fill_adjusted("net.latent", lambda latent_dim: max(latent_dim, min_latent_dim), reason)
    resolver.fill_adjusted("net.width", lambda width: width * width_factor, reason)
    resolve_point_values(resolver, info)
