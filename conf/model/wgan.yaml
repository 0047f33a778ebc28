# @package _global_
# Wasserstein GAN with weight clipping (Arjovsky et al. 2017).
defaults:
  - override /loss: wasserstein
  - override /penalty: clip
  - override /net: auto
  - override /optim: rmsprop
  - override /schedule: linear

model: {name: wgan, method: gan}
schedule: {critic_steps: 2} # reaches good samples faster than the paper's 5
tuned:
  pictures:
    grey small:
      net: {name: dcgan}
