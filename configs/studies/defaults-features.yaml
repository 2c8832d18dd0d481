title: MLCGR and MLC on DINOv2 features of 5,000 CIFAR-10 images
seeds: 3
data:
  Pair 45%: {data: CIFAR10, data.noise: pair, data.noise_rate: 0.45}
  Symmetric 60%: {data: CIFAR10, data.noise: symmetric, data.noise_rate: 0.6}
options:
  data.encoder: timm/vit_small_patch14_dinov2.lvd142m
  data.train_size: 5000
  trainer.precision: 32-true
methods:
  Baseline: {}
  MLCGR: {}
  Tuned: {config: ../mlcgr/tuned.yaml}
  MLC: {data.trusted: 200}
