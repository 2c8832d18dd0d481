# SSR on CIFAR-10, as in its authors' code.
model:
  class_path: nlc.SSR
  init_args:
    backbone: preact_resnet18
    optimizer: sgd
    lr: 0.02
    weight_decay: 5.0e-4
    epochs: 300
    schedule: cosine
    relabel_threshold: 0.9
data:
  class_path: nlc.CIFAR10
  init_args:
    noise: uniform
    noise_rate: 0.5
