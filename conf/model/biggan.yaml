# @package _global_
# BigGAN (Brock et al. 2019). experiment=biggan_cifar10 has the published size.
defaults:
  - override /loss: hinge
  - override /penalty: none
  - override /net: biggan
  - override /optim: auto
  - override /schedule: linear

model: {name: biggan, method: gan, conditional: true}
tuned:
  pictures:
    adam:
      optim: {lr: 2e-4, beta1: 0.0, beta2: 0.999}
    backbone:
      model: {pairing: 3} # without it, each class collapses to one image
