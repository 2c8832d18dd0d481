# MLCGR with the usual Clothing1M recipe: epochs of 1,000 class-balanced batches. Add --data.root.
model:
  class_path: nlc.MLCGR
  init_args:
    backbone: resnet50
    optimizer: sgd
    lr: 0.002
    head_lr_factor: 1
    weight_decay: 0.001
    schedule: cosine
    batch_size: 32
    epochs: 80
    warmup_epochs: 50
    lookahead: full
    filter_every: 10  # a pass over the million images takes as long as about ten epochs
data:
  class_path: nlc.Clothing1M
  init_args:
    balanced: true
    epoch_size: 32000
