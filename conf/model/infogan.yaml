# @package _global_
# InfoGAN (Chen et al. 2016), on r1gan's recipe.
defaults:
  - r1gan
  - _self_

model: {name: infogan, method: infogan}
tuned:
  pictures:
    patch:
      net: {latent: 12}
    grey small patch r1 soap:
      optim: {weight_decay: 0}
      penalty: {weight: [[6000, 1], [20000, 0.5]]}
