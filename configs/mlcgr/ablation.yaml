# The paper's MLCGR, small enough for a CPU: our default network and schedule on few and halved images.
model:
  class_path: nlc.MLCGR
  init_args:
    image_size: 14
data:
  class_path: nlc.FashionMNIST03
  init_args:
    noise_rate: 0.45
    train_size: 4000
