# MLCGR's comparison on Clothing1M. Name your copy with --data.root=FOLDER.
title: MLCGR and its comparators on Clothing1M
seeds: 1
data:
  Clothing1M: {config: ../clothing1m/baseline.yaml}
options:
  model.backbone: resnet50
  model.lr: 0.002
  model.head_lr_factor: 1
  model.weight_decay: 0.001
  model.batch_size: 32
  trainer.max_epochs: 80
methods:
  Cross-entropy: {config: ../mlcgr/comparators/cross-entropy.yaml}
  Bootstrapping: {config: ../mlcgr/comparators/bootstrapping.yaml}
  M-Correction: {config: ../mlcgr/comparators/m-correction.yaml}
  Co-teaching: {config: ../mlcgr/comparators/co-teaching.yaml}
  MLC: {config: ../mlcgr/comparators/mlc.yaml, data.trusted: 1000}
  MSLC: {config: ../mlcgr/comparators/mslc.yaml, data.trusted: 1000}
  MLNT: {config: ../mlcgr/comparators/mlnt.yaml}
  MLCGR: {config: ../clothing1m/mlcgr.yaml}
