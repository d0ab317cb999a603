# A VGG16 base with its own dense head learns Fashion-MNIST, loses half of its weights, and is
# fine-tuned for the Edge TPU. For the full network: --set model.zoo.width=1
name: vgg16-pqat-edgetpu
seed: 1
target: edgetpu

data:
  train:
    idx:
      images: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation:
    idx:
      images: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  normalize: standardize

model:
  input: [32, 32, 1]
  zoo: {name: vgg16, width: 0.125}
  cut: features
  layers:
    - flatten
    - dense: {units: 128, activation: relu}
    - dense: {units: 10}

train:
  batch: 128
  micro_batch: 32
  optimizer: adamw
  stages:
    - {mode: float, epochs: 3, learning_rate: 1.5e-3, schedule: {cosine: {warmup_steps: 100}}}
    - {mode: float, epochs: 2, learning_rate: 1e-3, schedule: cosine, prune: {sparsity: 0.5}}
    - {mode: qat, epochs: 0.5, learning_rate: 5e-5, schedule: cosine}

export: {io: uint8}
