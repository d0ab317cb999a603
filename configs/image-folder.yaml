# Ten kinds of garment from PNG files, in a folder for each class. scripts/example_data.py derives
# them from Fashion-MNIST, and both set-up scripts call it.
seed: 1

data:
  train:
    image_folder: {path: ../build/example-data/garments}
  holdout: 0.2
  normalize: standardize
  augment:
    - shift: {pixels: 2}
    - flip

model:
  input: [28, 28, 1]
  layers:
    - conv: &layer {filters: 16, kernel: 3, batch_norm: true, activation: relu}
    - conv: {<<: *layer, filters: 32, stride: 2}
    - conv: {<<: *layer, filters: 64, stride: 2}
    - flatten
    - dense: {units: 10}

train:
  batch: 64
  optimizer: adamw
  stages:
    - {mode: float, epochs: 10, learning_rate: 2e-3, schedule: cosine}
    - {mode: qat, epochs: 2, learning_rate: 1e-4, schedule: cosine}
