# Every method on the same features and network, for about as long on one CPU core as Relabel takes with its defaults.
# MLC and MSLC also get 1,000 true labels.
title: All methods on DINOv2 features of CIFAR-10N
options:
  data.encoder: timm/vit_small_patch14_dinov2.lvd142m
  model.backbone: shallow
  model.batch_size: 512
data:
  worst: {data: CIFAR10, data.human_labels: worst}
  aggre: {data: CIFAR10, data.human_labels: aggre}
methods:
  Baseline: {model.epochs: 12}
  Relabel: {}
  GCE: {model.epochs: 12}
  SCE: {model.epochs: 12}
  ELR: {model.epochs: 11}
  SOP: {model.u_lr: 40, model.v_lr: 40, model.epochs: 9}
  SOP+: {model: SOP, model.plus: true, model.u_lr: 40, model.v_lr: 40, model.epochs: 6}
  VolMinNet: {model.epochs: 10}
  JoCoR: {model.epochs: 6}
  DivideMix: {model.warmup_epochs: 2, model.unlabelled_weight: 0, model.epochs: 4}
  Forward: {model.estimate_epochs: 3, model.epochs: 9}
  Backward: {model.estimate_epochs: 3, model.epochs: 9}
  Importance: {model.estimate_epochs: 3, model.epochs: 9}
  TRevision: {model.estimate_epochs: 3, model.epochs: 7, model.revise_epochs: 2}
  TRevisionSoftmax: {model.estimate_epochs: 3, model.epochs: 7, model.revise_epochs: 2}
  MLCGR, tuned: {config: ../mlcgr/tuned.yaml, model.epochs: 6}
  Bootstrapping: {model.hard: true, model.beta: 0.5, model.epochs: 12}
  MCorrection: {model.epochs: 7}
  CoTeaching: {model.epochs: 6}
  MLNT: {model.epochs: 4}
  MLC: {data.trusted: 1000, model.epochs: 5}
  MSLC: {data.trusted: 1000, model.epochs: 8}
