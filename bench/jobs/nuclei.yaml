# Mask R-CNN from random weights, for the nuclei of the 2018 Data Science Bowl. bench/detection.py
# gives it the paths.
seed: 1
target: onnxruntime
data:
  train: {coco: {images: images, annotations: train.json}}
  validation: {coco: {images: images, annotations: validation.json}}
  normalize: standardize
  augment: [flip: {vertical: true}, scale_jitter: [0.8, 1.25]]
model:
  input: [256, 256, 1]
  zoo: {name: mask_rcnn, width: 0.5}
train:
  batch: 4
  loss: detection
  optimizer: adamw
  stages:
    - {mode: float, epochs: 20, learning_rate: 3e-3, schedule: {cosine: {}, warmup_steps: 50}, validate_every: 335}
    - {mode: qat, epochs: 2, learning_rate: 5e-5, schedule: cosine}
