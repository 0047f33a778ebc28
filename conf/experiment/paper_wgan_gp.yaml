# @package _global_
# Gulrajani et al. (2017), algorithm 1, with the sizes and duration of their MNIST code. That code
# has 5 x 5 kernels, and a beta1 of 0.5 where the paper has 0.
defaults:
  - override /model: wgan_gp
  - override /net: dcgan
  - override /optim: adam
  - override /data: mnist
  - override /schedule: constant
  - override /backbone: none
  - override /augment: none
steps: 200000
batch_size: 50
net: {latent: 128, width: 64, g_norm: none, d_norm: none}
penalty: {weight: 10}
optim: {lr: 1e-4, beta1: 0.0, beta2: 0.9}
schedule: {critic_steps: 5}
ema: {half_life: 0}
