# MLCGR with the paper's settings. Its "symmetric" noise is our uniform.
model:
  class_path: nlc.MLCGR
  init_args:
    backbone: resnet32
    optimizer: sgd
    lr: 0.01
    schedule: cosine  # falls to 1e-5
    epochs: 200  # the paper does not give the number
    warmup_epochs: 20
    filter: gradient_score
    share: 0.1
    cosine_weight: 0.3
    label_rate: 0.8  # 1 − λy
    negative_weight: 0.1
    regularizer: 0.1
    meta_view: strong
    lookahead: full
    train_on_all: true
data:
  class_path: nlc.CIFAR100
  init_args:
    noise: uniform
    noise_rate: 0.4
