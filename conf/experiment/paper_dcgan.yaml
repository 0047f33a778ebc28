# @package _global_
# Radford et al. (2016), with the width of their figure 1. They trained on 64 px bedrooms for 5
# epochs, with 5 x 5 kernels, a uniform z and up to 1,024 channels. The limit here is 512.
defaults:
  - override /model: dcgan
  - override /net: dcgan
  - override /optim: adam
  - override /data: mnist
  - override /schedule: constant
  - override /backbone: none
  - override /augment: none
epochs: 5
batch_size: 128
net: {latent: 100, width: 128, g_norm: batch, d_norm: batch}
optim: {lr: 2e-4, beta1: 0.5, beta2: 0.999}
ema: {half_life: 0}
