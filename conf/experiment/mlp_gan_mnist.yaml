# @package _global_
# The tutorial's MLP GAN, with all of its hyperparameters. It converges slowly at first.
defaults:
  - override /model: gan
  - override /net: mlp
  - override /optim: adam
  - override /data: mnist
  - override /schedule: constant
  - override /augment: none

epochs: 600 # its 200 epochs pass each batch through the discriminator 3 times
batch_size: 100
optim: {lr: 2e-4, beta1: 0.9, beta2: 0.999}
schedule: {critic_steps: 3}
ema: {half_life: 0}
