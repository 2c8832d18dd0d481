# Not the paper's MLCGR: the settings that we tuned for short fits. Add your data.
model:
  class_path: nlc.MLCGR
  init_args:
    filter: gradient_norm
    share: 0.25
    label_rate: 1.0
    negative_weight: 0.0
    regularizer: 0.0
    meta_view: weak
    train_on_all: true
    temperature: null
