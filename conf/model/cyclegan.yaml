# @package _global_
# CycleGAN (Zhu et al. 2017).
defaults:
  - override /data: two_folders
  - override /loss: least_squares
  - override /penalty: none
  - override /net: cyclegan
  - override /optim: auto
  - override /schedule: linear

model: {name: cyclegan, method: cyclegan}
