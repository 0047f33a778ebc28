# @package _global_
# Tests whether each discriminator loss correlates with sample quality, and whether the loss or the
# architecture determines that quality. Both models use the same optimizer, batch size and updates.
defaults:
  - override /optim: adam
  - override /schedule: constant

steps: 1500
batch_size: 64
optim: {lr: 1e-3, beta1: 0.0, beta2: 0.99}
schedule: {critic_steps: 2}
every: {log: 2, eval: 100, sample: 300}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gan,wgan_gp
      net: mlp,dcgan
      seed: 0,1,2
