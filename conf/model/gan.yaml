# @package _global_
# The original GAN (Goodfellow et al. 2014) on fully connected networks.
defaults:
  - override /loss: non_saturating
  - override /penalty: none
  - override /net: mlp
  - override /optim: adam
  - override /schedule: linear

model: {name: gan, method: gan}
schedule: {critic_steps: 3}
tuned:
  pictures:
    any: {batch_size: 64}
    adam:
      optim: {lr: 1e-3, beta1: 0.0, beta2: 0.99}
