# Four convolutions and two dense layers learn Fashion-MNIST in float, and are then fine-tuned in
# int8. The files come with the Debian package dataset-fashion-mnist.
name: fashion-mnist
seed: 1

data:
  train:
    idx:
      images: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation:
    idx:
      images: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz

model:
  input: [28, 28, 1]
  classes: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
  layers:
    - conv: &narrow {filters: 32, kernel: 3, batch_norm: true, activation: relu}
    - conv: *narrow
    - max_pool: {size: 2}
    - conv: &wide {<<: *narrow, filters: 64}
    - conv: *wide
    - max_pool: {size: 2}
    - flatten
    - dense: {units: 128, activation: relu}
    - dense: {units: 10}

train:
  batch: 128
  micro_batch: 16  # Work for up to eight ranks or threads.
  optimizer: adamw
  stages:
    - {mode: float, epochs: 3, learning_rate: 2e-3, schedule: cosine}
    - {mode: qat, epochs: 1, learning_rate: 1e-4, schedule: cosine}

checkpoint: {every_steps: 200}
