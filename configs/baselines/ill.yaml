# ILL on CIFAR-10N worst, as in its authors' code.
model:
  class_path: nlc.ILL
  init_args:
    backbone: resnet34
    optimizer: sgd
    lr: 0.02
    weight_decay: 1.0e-3
    epochs: 300
    schedule: cosine
    scale: 1.0  # 2 for CIFAR-100N
data:
  class_path: nlc.CIFAR10
  init_args:
    human_labels: worst
