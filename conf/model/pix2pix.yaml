# @package _global_
# pix2pix (Isola et al. 2017).
defaults:
  - override /data: pairs
  - override /loss: hinge
  - override /penalty: none
  - override /net: unet
  - override /optim: auto
  - override /schedule: constant

model: {name: pix2pix, method: pix2pix}
data: {mirror: auto} # true only for derived pairs
