# @package _global_
# Relativistic pairing with zero-centered gradient penalties (Huang et al. 2024).
defaults:
  - override /loss: relativistic
  - override /penalty: r1_r2
  - override /net: auto
  - override /optim: auto
  - override /schedule: linear

model: {name: rpgan, method: gan}
tuned:
  pictures:
    adam:
      optim: {lr: 2e-3, beta1: 0.0, beta2: 0.95}
    adam grey dcgan:
      optim: {lr: 4e-3}
    adam mlp:
      optim: {lr: 5e-4}
