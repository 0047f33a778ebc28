# @package _global_
# Wasserstein GAN with a gradient penalty (Gulrajani et al. 2017).
defaults:
  - override /loss: wasserstein
  - override /penalty: gp
  - override /net: auto
  - override /optim: auto
  - override /schedule: linear

model: {name: wgan_gp, method: gan}
tuned:
  pictures:
    photos:
      backbone: {name: resnet18}
    adam:
      optim: {lr: 2e-3, beta1: 0.0, beta2: 0.95}
    adam mlp:
      optim: {lr: 5e-4}
