title: The tuned MLCGR, and its comparators with their defaults
data:
  Pair 45%: {data: FashionMNIST03, data.noise_rate: 0.45}
  Symmetric 60%: {data: FashionMNIST06}
methods:
  Baseline: {}
  Bootstrapping: {}
  MCorrection: {}
  CoTeaching: {}
  MLNT: {}
  MLCGR, tuned: {config: ../mlcgr/tuned.yaml}
