# @package _global_
# XGAN (Royer et al. 2018).
defaults:
  - override /data: two_folders
  - override /loss: least_squares
  - override /penalty: none
  - override /net: xgan
  - override /optim: auto
  - override /schedule: linear

model: {name: xgan, method: xgan}
