# @package _global_
# Goodfellow et al. (2014) on MNIST, from the authors' published config. That config also raises
# the momentum to 0.7, lowers the learning rate by 0.2% per epoch, and initializes the generator's
# last bias to the mean image. It sets no duration, so this uses the 250 epochs of its momentum ramp.
defaults:
  - override /model: gan
  - override /net: maxout
  - override /optim: sgd
  - override /data: mnist
  - override /schedule: constant
  - override /backbone: none
  - override /augment: none
epochs: 250
batch_size: 100
net: {latent: 100}
optim: {lr: 0.1, d_lr: 0.05, momentum: 0.5} # the paper's discriminator loss is half of this one
schedule: {critic_steps: 1}
ema: {half_life: 0}
