# @package _global_
# Projected GAN (Sauer et al. 2021): the discriminator also uses frozen pretrained features.
defaults:
  - override /loss: hinge
  - override /penalty: none
  - override /net: auto
  - override /optim: auto
  - override /schedule: constant # learning rate decay degrades samples; the EMA replaces it

model: {name: projected, method: gan}
tuned:
  pictures:
    any:
      backbone: {name: resnet18}
    projected grey small:
      net: {name: style}
    adam:
      optim: {lr: 1e-3, beta1: 0.0, beta2: 0.99}
