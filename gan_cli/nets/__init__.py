"""Generator and discriminator architectures, their layers, and pretrained backbones."""

from gan_cli.nets.base import Discriminator, Generator, Shapes

__all__ = ["Discriminator", "Generator", "Shapes"]
