# DISC on CIFAR-10 with instance-dependent noise, as in its authors' code, whose SGD has no momentum.
# A schedule applies to each stage, so the rate also falls in the warm-up.
model:
  class_path: nlc.DISC
  init_args:
    backbone: resnet34
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.1, weight_decay: 1.0e-3}
    epochs: 200
    warmup_epochs: 15
    schedule: [0.351, 0.784]  # epochs 80 and 160
    momentum: 0.99
data:
  class_path: nlc.CIFAR10
  init_args:
    noise: instance
    noise_rate: 0.4
