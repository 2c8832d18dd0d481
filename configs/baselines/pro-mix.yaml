# ProMix on CIFAR-10N worst, as in its authors' code.
# A schedule applies to each stage, so the rate also falls in the warm-up.
model:
  class_path: nlc.ProMix
  init_args:
    backbone: resnet18
    optimizer: sgd
    lr: 0.05
    weight_decay: 5.0e-4
    batch_size: 256
    epochs: 600
    warmup_epochs: 10
    schedule: cosine
    share: 0.5
    threshold: 0.99  # 0.95 for CIFAR-100
    debias: 0.8  # 0.5 for CIFAR-100
data:
  class_path: nlc.CIFAR10
  init_args:
    human_labels: worst
