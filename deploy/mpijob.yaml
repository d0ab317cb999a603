# A job for two pods of four GPUs. To see its MPIJob: octavo submit --dry-run deploy/mpijob.yaml
# The volume holds the data and the run folder, at the paths that they have where it is submitted.
output: /shared/runs/mpijob
launch:
  launcher: kubernetes
  ranks: 8
  kubernetes:
    image: octavo:cuda
    namespace: training
    pod:
      volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
      containers:
        - volumeMounts: [{name: shared, mountPath: /shared}]
          resources: {limits: {nvidia.com/gpu: 4}}

data:
  train: {synthetic: {samples: 10000}}
model: {input: [64, 64, 3], zoo: resnet18, classes: 10}
train:
  batch: 256
  stages: [{mode: float, epochs: 2}, {mode: qat, epochs: 1, learning_rate: 1e-5}]
