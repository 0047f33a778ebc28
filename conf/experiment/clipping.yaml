# @package _global_
# Compares weight clipping at three limits with the gradient penalty, all else being equal.
defaults:
  - override /model: wgan
  - override /data: swiss_roll

steps: 4000
every: {eval: 500, sample: 500}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      penalty: clip,gp
      penalty.limit: 0.01,0.1,1
      seed: 0,1,2
