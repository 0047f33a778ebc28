# @package _global_
# Compares the mode coverage of four models, each with its preset's loss, penalty and optimizer.
every: {eval: 500, sample: 500}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: ring,grid
      model: gan,wgan,wgan_gp,rpgan
      seed: 0,1,2
