# Ten kinds of garment from a table of 49 measurements. scripts/example_data.py derives the file
# from Fashion-MNIST, and both set-up scripts call it.
seed: 1

data:
  train:
    csv: {path: ../build/example-data/garments.csv, label: garment}
  holdout: 0.2
  normalize: standardize

model:
  input: [49]
  layers:
    - dense: {units: 128, activation: relu}
    - dense: {units: 128, activation: relu}
    - dense: {units: 10}

train:
  batch: 64
  optimizer: adamw
  stages:
    - {mode: float, epochs: 15, learning_rate: 2e-3, schedule: cosine}
    - {mode: qat, epochs: 3, learning_rate: 1e-4, schedule: cosine}
