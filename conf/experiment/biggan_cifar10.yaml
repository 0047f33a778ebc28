# @package _global_
# BigGAN at the size of StudioGAN's CIFAR-10 model. It takes many hours on a GPU.
defaults:
  - override /model: biggan
  - override /data: cifar10
  - override /optim: adam
  - override /schedule: constant
  - override /augment: none

steps: 100000
batch_size: 64
data: {mirror: true}
net: {width: 96, d_width: 48, latent: 80}
schedule: {critic_steps: 4}
ema: {half_life: 320000} # near the published decay of 0.9999 per step
