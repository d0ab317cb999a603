# MobileFaceNet learns embeddings under ArcFace, with Fashion-MNIST's classes as identities.
name: arcface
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
  zoo: {name: mobilefacenet, width: 0.5}

train:
  batch: 128
  micro_batch: 32
  loss: {arcface: {margin: 0.3, scale: 16}}
  optimizer: adamw
  stages:
    - {mode: float, epochs: 1, learning_rate: 3e-3, schedule: cosine}
    - {mode: qat, epochs: 0.25, learning_rate: 5e-5, schedule: cosine}
