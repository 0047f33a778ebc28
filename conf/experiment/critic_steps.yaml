# @package _global_
# Compares 1 and 3 discriminator updates per step. The table compares equal step counts. The
# learning rate is constant, so the chart of score against time compares equal training times.
defaults:
  - override /model: gan
  - override /schedule: constant

steps: 3000
every: {log: 5, eval: 250, sample: 500}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      schedule.critic_steps: 1,3
      seed: 0,1,2
