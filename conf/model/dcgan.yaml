# @package _global_
# Deep convolutional GAN (Radford et al. 2016).
defaults:
  - override /loss: non_saturating
  - override /penalty: none
  - override /net: auto
  - override /optim: adam
  - override /schedule: linear

model: {name: dcgan, method: gan}
tuned:
  pictures:
    grey small:
      net: {name: dcgan}
    adam: # narrow networks tolerate a higher learning rate than the paper's 2e-4
      optim: {lr: 2e-3, beta1: 0.0, beta2: 0.95}
