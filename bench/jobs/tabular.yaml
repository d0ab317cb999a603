# A small dense network on a made-up table.
name: tabular
data:
  train:
    synthetic: {samples: 10000}
model:
  input: [52]
  layers:
    - dense: {units: 256, activation: relu}
    - dense: {units: 256, activation: relu}
    - dense: {units: 11}
train:
  batch: 256
  micro_batch: 64
  loss: cross_entropy
  optimizer: {adamw: {weight_decay: 0.01}}
  stages: [{mode: qat, steps: 2000, learning_rate: 2e-4}]
