# ResNet-18 in int8 on made-up images: a trial of a machine or a cluster that needs no data.
# For another network: --set model.zoo=mobilenet_v2
data:
  train:
    synthetic: {samples: 1024}

model:
  input: [224, 224, 3]
  zoo: resnet18
  classes: 1000

train:
  batch: 32
  optimizer:
    sgd: {momentum: 0.9}
  stages:
    - {mode: qat, steps: 20}
