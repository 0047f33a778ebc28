# @package _global_
# Fits a linear generator, which can represent only one Gaussian, to two, with each f-divergence.
defaults:
  - override /model: gan
  - override /data: gaussian
  - override /net: mlp

steps: 1000
data: {means: [-1.5, 2.5], std: 0.6}
net: {g_layers: 0, latent: 1, d_norm: layer} # without normalization, f_neyman can overflow
optim: {lr: 2e-3, g_lr: 1e-2}
every: {eval: 100, sample: 250}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: f_kl,f_pearson,f_hellinger,f_js,f_total_variation,f_neyman,f_reverse_kl
      seed: 0,1,2
