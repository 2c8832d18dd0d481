title: MLCGR's ablation, on halved images
seeds: 5
data:
  Pair 45%: {data: FashionMNIST03, data.noise_rate: 0.45}
  Symmetric 60%: {data: FashionMNIST06}
options:
  model.image_size: 14
  trainer.precision: 32-true
methods:
  MLCGR: {}
  Tuned: {config: ../mlcgr/tuned.yaml}
  Without the filter: {model: MLCGR, model.filter: null}
  Without the meta step: {model: MLCGR, model.meta_lr: 1.0e-12}
  Without the regulariser: {model: MLCGR, model.regularizer: 0}
