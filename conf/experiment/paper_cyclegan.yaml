# @package _global_
# Zhu et al. (2017) at 128 px. Add data.a and data.b. The least-squares generator loss here is half
# of the paper's, so the other weights are halved too. The paper's outer kernels are 7 x 7.
defaults:
  - override /model: cyclegan
  - override /loss: least_squares
  - override /optim: adam
  - override /schedule: linear
  - override /backbone: none
  - override /augment: none
epochs: 200
batch_size: 1
data: {size: 128, mirror: true}
model: {cycle: 5, identity: 2.5, pool: 50}
net: {width: 64, blocks: 6, skip: false, levels: 0, padding: reflect, d_norm: instance, d_kernel: 4}
optim: {lr: 2e-4, beta1: 0.5, beta2: 0.999}
schedule: {decay_from: 0.5}
ema: {half_life: 0}
