title: What revision does to the estimated matrix
seeds: [41]
data:
  FashionMNIST06: {}
  Other classes: {data: FashionMNIST06, data.classes: [5, 6, 7, 9], data.train_size: 12000, model.image_size: 14}
  Uneven matrix:
    data: FashionMNIST03
    data.noise: [[0.45, 0.25, 0.1, 0.2], [0.1, 0.7, 0.2, 0.0], [0.3, 0.05, 0.55, 0.1], [0.05, 0.05, 0.1, 0.8]]
    data.train_size: 12000
    model.image_size: 14
options:
  trainer.precision: 32-true
methods: [TRevision, TRevisionAlpha, TRevisionSoftmax]
