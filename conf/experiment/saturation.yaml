# @package _global_
# Tests whether the generator's gradient vanishes as the discriminator gets more updates.
defaults:
  - override /model: gan
  - override /data: gaussian
  - override /penalty: lp
  - override /optim: sgd # Adam would rescale a vanishing gradient
  - override /schedule: constant

steps: 300
data: {means: [2.0], std: 0.2}
every: {log: 2, eval: 10, sample: 50}
tuned:
  points:
    any:
      penalty: {weight: 0}
    sgd:
      optim: {lr: 1e-2}
    wasserstein: # only this loss requires a 1-Lipschitz critic
      penalty: {weight: 10}
      optim: {lr: 5e-3}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: minimax,non_saturating,wasserstein
      schedule.critic_steps: 1,5,25
      seed: 0,1,2
