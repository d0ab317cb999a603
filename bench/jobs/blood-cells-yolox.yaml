# YOLOX-Nano from random weights, for the BCCD blood cells. bench/detection.py gives it the paths.
seed: 1
data:
  train: {coco: {images: images, annotations: train.json}}
  validation: {coco: {images: images, annotations: validation.json}}
  letterbox: true
  augment: [flip: {vertical: true}, scale_jitter: [0.8, 1.25], mosaic: 0.3]
model:
  input: [288, 384, 3]
  zoo: yolox_nano
train:
  batch: 8
  micro_batch: 4
  loss: detection
  optimizer: adamw
  stages:
    - {mode: float, epochs: 80, learning_rate: 4e-3, schedule: {cosine: {}, warmup_steps: 100}, validate_every: 370}
    - {mode: qat, epochs: 3, learning_rate: 1e-4, schedule: cosine}
