# @package _global_
# The original GAN's losses, stabilized by the R1 penalty (Mescheder et al. 2018).
defaults:
  - rpgan
  - override /loss: non_saturating
  - override /penalty: r1
  - _self_

model: {name: r1gan}
