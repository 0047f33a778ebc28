# @package _global_
# Conditional GAN: r1gan's recipe, with the label given to the generator and a projection
# discriminator (Miyato and Koyama 2018).
defaults:
  - r1gan
  - _self_

model: {name: cgan, conditional: true}
tuned:
  pictures:
    soap:
      steps: 3000
      optim: {lr: [[6000, 1.5e-3], [20000, 1e-3]]}
    grey small patch r1 soap:
      optim: {weight_decay: 0}
      penalty: {weight: [[6000, 1], [20000, 0.5]]}
    backbone:
      model: {pairing: 3} # without it, each class collapses to one image
