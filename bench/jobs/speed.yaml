# A network of the zoo at ImageNet's sizes, on made-up images.
name: speed
data:
  train:
    synthetic: {samples: 512}
model: {input: [224, 224, 3], zoo: {name: resnet18}, classes: 1000}
train:
  batch: 32
  loss: cross_entropy
  optimizer: {sgd: {momentum: 0.9}}
  stages: [{mode: qat, steps: 13, learning_rate: 1e-3}]
