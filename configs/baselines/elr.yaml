# ELR on CIFAR-10, as in its authors' config_cifar10.json.
model:
  class_path: nlc.ELR
  init_args:
    backbone: resnet34
    optimizer: sgd
    lr: 0.02
    weight_decay: 1.0e-3
    epochs: 150
    schedule:
      class_path: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts
      init_args: {T_0: 10, eta_min: 1.0e-3}
    strength: 3.0
    momentum: 0.7
data:
  class_path: nlc.CIFAR10
  init_args:
    noise: uniform
    noise_rate: 0.4
