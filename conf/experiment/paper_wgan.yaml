# @package _global_
# Arjovsky et al. (2017), algorithm 1, with the networks, duration and initial critic updates of
# their code. They trained on 64 px bedrooms.
defaults:
  - override /model: wgan
  - override /net: dcgan
  - override /optim: rmsprop
  - override /data: mnist
  - override /schedule: constant
  - override /backbone: none
  - override /augment: none
epochs: 25
batch_size: 64
net: {latent: 100, width: 64, g_norm: batch, d_norm: batch}
penalty: {limit: 0.01}
optim: {lr: 5e-5}
schedule: {critic_steps: 5, critic_boost: 100}
ema: {half_life: 0}
