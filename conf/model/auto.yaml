# @package _global_
# The default preset: r1gan, except that data=folder selects projected and data=pairs pix2pix.
defaults:
  - r1gan
  - _self_

tuned:
  pictures:
    photos: # photos from an array
      backbone: {name: resnet18}
