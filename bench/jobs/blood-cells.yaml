# A detector for the BCCD blood cells. bench/detection.py gives it the data's paths.
seed: 1
data:
  train: {coco: {images: images, annotations: train.json}}
  validation: {coco: {images: images, annotations: validation.json}}
  augment: [flip]
model:
  input: [256, 256, 3]
  zoo: {name: ssd_mobilenet_v2, width: 0.5}
  classes: 3
train:
  batch: 16
  micro_batch: 8
  loss: detection
  optimizer: adamw
  stages:
    - {mode: float, epochs: 80, learning_rate: 2e-3, schedule: cosine}
    - {mode: qat, epochs: 10, learning_rate: 1e-4, schedule: cosine}
