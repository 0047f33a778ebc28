# @package _global_
# Isola et al. (2017). Add data.a and data.b. The paper's U-Net has dropout and two more levels.
defaults:
  - override /model: pix2pix
  - override /loss: non_saturating
  - override /optim: adam
  - override /schedule: constant
  - override /backbone: none
  - override /augment: none
epochs: 200
batch_size: 1
data: {size: 256, mirror: true, jitter: true}
model: {reconstruction: 100, matching: 0, colourfulness: 0}
net: {width: 64, keeps: nothing, g_norm: instance, d_norm: instance, d_kernel: 4}
optim: {lr: 2e-4, beta1: 0.5, beta2: 0.999}
ema: {half_life: 0}
