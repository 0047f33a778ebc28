defaults:
  - _self_
  - data: mnist_5k
  - net: auto
  - backbone: auto
  - loss: non_saturating
  - penalty: r1
  - optim: auto
  - schedule: linear
  - augment: auto
  - model: auto
  - experiment: null

# The duration: the first limit reached ends the run. If none is set, the `tuned` rules set steps.
steps: null
epochs: null
minutes: null

batch_size: auto
accumulate: 1 # number of micro-batches per batch, to save memory
seed: 0
judge: auto # feature extractor of the score: dinov2 for photos, patches for digits or offline
init: null # a run whose weights initialize this one
grow_from: auto # a smaller data.size for the first stage of progressive training, or null
plugins: []
tensorboard: false
wandb: false
mlflow: false
trackers: [] # additional trackers, by the names that plug-ins register

out: null
resume: null
new_data: false # true resumes a run on a different dataset, in a new directory
objective: null # the metric that a sweep minimizes, or maximizes as in -modes; null is score
prune: null # false lets every trial of a search run to completion

# These keys describe the machine, so `auto` is saved unresolved and applies wherever a run resumes.
device: auto
threads: auto
precision: auto
cuda_graphs: true
torchrun_graphs: false # true also uses CUDA graphs with multiple processes, which is untested
deterministic: false

data:
  mirror: false
  holdout: null # a fraction or a directory excluded from training; null is the test split
  rules: 3 # the version of how data is decoded, split and ordered; a stored run keeps its own
net:
  latent: auto
optim:
  g_lr: auto # g_lr and d_lr are the learning rates of the two networks; null is optim.lr
  d_lr: auto
  d_weight_decay: auto # the discriminator's weight decay; null is optim.weight_decay
schedule:
  warmup: 0
  critic_steps: 1
  critic_boost: 0 # critic updates in the first 25 steps and every 500th, if above critic_steps
ema:
  half_life: auto # in training samples; 0 disables the moving average of the generator
every:
  log: auto
  sample: auto
  eval: auto # auto follows the duration, for about 10 scores or more
  max_eval: auto # the longest interval of eval=auto, which depends on the cost of a score
  checkpoint: auto
keep:
  checkpoints: 3
  generators: 10
  samples: 200
  metrics: 50000
follow_length: auto # the curves that update `auto` learning rates when a run is extended

# These rule tables resolve `auto` values. Each model preset can add rules to them.
# A rule's name lists the tags that a run must have: "grey small" matches small grayscale images.
# A tag is the name of a net, optimizer, loss, penalty or data source, or one of these:
#   any, cpu, gpu, grey, colour, small (up to 32 px), photos, vectors, unpenalised,
#   backbone (the run has one), projected (that model), colouriser and enlarger (derived pairs),
#   labels and measurements (pairs whose targets are label maps, or scans, depth maps or bands).
# If several rules apply, the one with the most tags wins, and then the later one. If none applies,
# the component's default is used. `--cfg job --resolve` shows the rule that set each value.
# A list of [steps, value] points interpolates a value by duration. A minute counts as `pace` steps.
tuned:
  pictures:
    any:
      steps: 6000
      batch_size: 32
      optim: {name: soap}
      net: {name: dcgan, latent: 32, width: 16, g_norm: batch, d_norm: none}
      penalty: {weight: 1}
      ema: {half_life: 10000}
    colour:
      steps: 12000
      net: {latent: 64}
      penalty: {weight: 4} # at 1, the discriminator gradually dominates a small generator
    colour dcgan: &wider
      net: {width: [[6000, 16], [20000, 32], [2000000, 96]]}
    colour resnet: *wider
    grey small:
      net: {name: patch}
    patch:
      net: {latent: 16, width: [[6000, 32], [20000, 48], [2000000, 96]]}
    grey small patch r1 soap:
      model: {clusters: [[6000, 40], [20000, 100]]}
      optim: {weight_decay: 0.3}
      penalty: {weight: [[6000, 1], [20000, 0.15]]}
    patch r1:
      penalty: {weight: [[6000, 1], [20000, 0.5]]}
    unpenalised:
      net: {d_norm: batch} # a small discriminator collapses without a penalty or batch norm
    gp: &published
      penalty: {weight: 10}
    lp: *published
    dragan: *published
    soap:
      steps: 5000
      batch_size: 64
      # In a long run at the higher learning rate, gradient noise degrades the discriminator.
      optim: {lr: [[6000, 3e-3], [20000, 1e-3]]}
    gpu: # GPU rules set only durations and sizes, so that a recipe can be validated on a CPU.
      pace: 15000
      steps: 12000
    mlp:
      batch_size: 64
      net: {latent: 100, width: 256, dropout: 0.3, g_norm: none, d_norm: none}
    mlp soap:
      optim: {lr: 1e-3}
    own soap: # user-supplied networks, whose architecture is unknown
      optim: {lr: 1e-3}
    own photos:
      backbone: {name: none}
    backbone: &photos
      pace: 800
      steps: 5000
      batch_size: 16
      augment: {name: light}
      optim: {name: soap}
      net: {name: style, latent: 64}
      ema: {half_life: 20000}
    projected: *photos # also applies if the backbone's weights are unavailable
    style:
      net: {width: [[8000, 16], [50000, 24], [400000, 48]]}
    backbone gpu: &longer
      pace: 8000
      steps: 16000
    projected gpu: *longer
    style gpu:
      net: {width: [[8000, 32], [400000, 48]]}
    style soap:
      optim: {lr: [[8000, 2e-3], [50000, 1e-3], [400000, 5e-4]]}
    projected soap:
      optim: {weight_decay: 0.1, d_weight_decay: 0.4} # prevents memorization of the photos
    projected backbone:
      model: {pairing: 1.5}
    backbone r1: &gentle
      penalty: {weight: 1}
    backbone r1_r2: *gentle
    biggan:
      steps: 3000
      batch_size: 32
      net: {latent: 80, width: 8} # 32 channels fill the SIMD units, so width 6 is barely faster
    biggan soap:
      optim: {g_lr: 5e-4} # a higher generator learning rate reduces intra-class diversity
    biggan gpu:
      steps: 20000
      net: {width: 16}
    two_folders:
      steps: 1200
      batch_size: 8
      net: {width: 16, blocks: 2, d_norm: spectral}
      ema: {half_life: 500}
    two_folders clip:
      net: {d_norm: instance}
    two_folders soap:
      optim: {lr: 1e-3}
    two_folders photos:
      backbone: {name: resnet18}
    two_folders photos small:
      backbone: {name: none}
    two_folders backbone:
      net: {d_norm: none}
    two_folders backbone soap:
      optim: {lr: 2e-3, weight_decay: 0.1, d_weight_decay: 0.4}
    cyclegan backbone: # with a lower cycle weight, the output loses the input's content
      net: {levels: 3, blocks: 0}
      model: {cycle: 4, identity: 0, pool: 0}
    xgan:
      net: {g_norm: instance, style: true}
    xgan backbone: # with lower loss weights, the output loses the input's content
      net: {g_norm: none}
      model: {reconstruction: 300, semantic: 30}
    two_folders gpu:
      steps: 10000
      net: {width: 32, blocks: 4}
    pairs:
      pace: 800
      steps: 3000
      batch_size: 8
      backbone: {name: resnet18}
      net: {width: 16, g_norm: none}
      ema: {half_life: 2000}
    pairs backbone:
      model: {matching: 40}
    pairs soap:
      optim: {lr: 2e-3, weight_decay: 0.1, d_weight_decay: 0.4}
    pairs labels: &exact # each input has one right answer, which photo features cannot judge
      backbone: {name: none}
      ema: {half_life: 500}
    pairs measurements: *exact
    pairs labels small cpu: &brief
      steps: 1200
    pairs measurements small cpu: *brief
    pairs gpu:
      pace: 8000
      steps: 12000
      net: {width: 32}
    colouriser:
      net: {keeps: brightness, g_norm: instance}
      model: {colourfulness: 40}
    colouriser backbone:
      model: {reconstruction: 10}
    enlarger:
      net: {keeps: input, levels: 3} # few levels and no normalization, to avoid tile seams
  points:
    any:
      steps: 6000
      batch_size: 256
      net: {name: mlp, latent: 2, width: 64, dropout: 0.0, g_norm: none, d_norm: none}
      optim: {name: soap, lr: 4e-3, beta1: 0.0, beta2: 0.95}
      penalty: {weight: 0.1, limit: 0.1}
      ema: {half_life: 0} # so that the plots show the generator that the discriminator trains on
      every: {sample: 300, max_eval: 300}
    gaussian:
      steps: 1500
      optim: {g_lr: 2e-4} # low, so that the discriminator stays near its optimum
      every: {sample: 60, max_eval: 60}
    vectors:
      steps: 4000
      net: {latent: 8}
      penalty: {weight: 0.1}
      ema: {half_life: 50000}
      every: {sample: 1000, max_eval: 500}
    vectors soap:
      optim: {lr: 2e-3}
    rmsprop:
      optim: {lr: 1e-3}
    sgd:
      optim: {lr: 5e-2}
    gaussian sgd:
      optim: {g_lr: 1e-2}
