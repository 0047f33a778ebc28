"""Training methods, each of which owns its networks and defines the phases that update them."""

from gan_cli.methods.cyclegan import CycleGAN
from gan_cli.methods.gan import GAN
from gan_cli.methods.infogan import InfoGAN
from gan_cli.methods.method import Batch, Method, Parts, Phase, Terms
from gan_cli.methods.pix2pix import Pix2Pix
from gan_cli.methods.xgan import XGAN

__all__ = [
    "GAN",
    "XGAN",
    "Batch",
    "CycleGAN",
    "InfoGAN",
    "Method",
    "Parts",
    "Phase",
    "Pix2Pix",
    "Terms",
]
