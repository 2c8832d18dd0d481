# Every method on the same network, for about as long on one CPU core as Relabel takes with its defaults.
# MLC and MSLC also get 200 true labels.
title: All methods on 3,000 Fashion-MNIST images
options:
  data.train_size: 3000
data:
  Symmetric 50%: {data: FashionMNIST, data.noise: symmetric, data.noise_rate: 0.5}
  Pair 40%: {data: FashionMNIST, data.noise: pair, data.noise_rate: 0.4}
  Instance 40%: {data: FashionMNIST, data.noise: instance, data.noise_rate: 0.4}
methods:
  Baseline: {model.epochs: 32}
  Relabel: {}
  GCE: {model.epochs: 32}
  SCE: {model.epochs: 32}
  ELR: {model.epochs: 32}
  SOP: {model.epochs: 32}
  SOP+: {model: SOP, model.plus: true, model.epochs: 16}
  VolMinNet: {model.epochs: 32}
  JoCoR: {model.epochs: 16}
  DivideMix: {model.warmup_epochs: 8, model.unlabelled_weight: 5, model.epochs: 11}
  Forward: {model.estimate_epochs: 8, model.epochs: 24}
  Backward: {model.estimate_epochs: 8, model.epochs: 24}
  Importance: {model.estimate_epochs: 8, model.epochs: 24}
  TRevision: {model.estimate_epochs: 8, model.epochs: 20, model.revise_epochs: 4}
  TRevisionSoftmax: {model.estimate_epochs: 8, model.epochs: 20, model.revise_epochs: 4}
  MLCGR, tuned: {config: ../mlcgr/tuned.yaml, model.epochs: 24}
  Bootstrapping: {model.hard: true, model.beta: 0.5, model.epochs: 32}
  MCorrection: {model.epochs: 23}
  CoTeaching: {model.epochs: 16}
  MLNT: {model.epochs: 24}
  MLC: {data.trusted: 200, model.epochs: 22}
  MSLC: {data.trusted: 200, model.epochs: 28}
