# @package _global_
# The tutorial's MLP WGAN-GP, but with one epsilon per sample. It converges slowly at first.
defaults:
  - override /model: wgan_gp
  - override /net: mlp
  - override /optim: adam
  - override /data: mnist
  - override /schedule: constant
  - override /augment: none

epochs: 500
batch_size: 100
optim: {lr: 2e-4, beta1: 0.9, beta2: 0.999}
schedule: {critic_steps: 1}
ema: {half_life: 0}
