# EfficientDet-Lite0 for the BCCD blood cells and the Edge TPU. bench/detection.py gives it the
# paths of the data, and of timm's efficientnet_lite0.ra_in1k.
seed: 1
target: edgetpu
data:
  train: {coco: {images: images, annotations: train.json}}
  validation: {coco: {images: images, annotations: validation.json}}
  normalize: imagenet
  letterbox: true
  augment: [flip: {vertical: true}, scale_jitter: [0.8, 1.25]]
model:
  input: [288, 384, 3]
  zoo: efficientdet_lite0
  weights: model.safetensors
  anchors: {sizes: [16, 40, 80, 160, 320]}  # Platelets are smaller than the paper's first anchors.
train:
  batch: 8
  micro_batch: 4
  loss: detection
  optimizer: adamw
  stages:
    - {mode: float, epochs: 40, learning_rate: 2e-3, schedule: {cosine: {}, warmup_steps: 50}, validate_every: 370}
    - {mode: qat, epochs: 2, learning_rate: 5e-5, schedule: cosine}
