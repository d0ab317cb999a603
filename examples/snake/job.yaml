# A custom op between two convolutions, in float and then inside an int8 network.
name: snake
plugins: [../../build/lib/libsnake.so]

data:
  train: {synthetic: {samples: 2048}}
  validation: {synthetic: {samples: 256}}

model:
  input: [16, 16, 3]
  layers:
    - conv: {filters: 16, kernel: 3, batch_norm: true}
    - custom: {name: wave, op: snake, settings: {gain: 0.5}}
    - conv: {filters: 16, kernel: 3, stride: 2, activation: relu}
    - flatten
    - dense: {units: 10}

quantization:
  layers:
    wave: {float: true}

train:
  batch: 64
  stages:
    - {mode: float, epochs: 1}
    - {mode: qat, epochs: 1, learning_rate: 1e-4}
