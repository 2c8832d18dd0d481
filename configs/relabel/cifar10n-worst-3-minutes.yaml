# Relabel on CIFAR-10N worst from scratch, sized for about 3 minutes on one H100. Neither run nor tuned on a GPU.
model:
  class_path: nlc.Relabel
  init_args:
    backbone: preact_resnet18
    epochs: 100
    batch_size: 1024
    lr: 3.0e-3
    trust: 0.3  # human errors follow the image
    harsh_share: 1.0
data:
  class_path: nlc.CIFAR10
  init_args:
    human_labels: worst
    val_share: 0.02
