# A job for two nodes of four GPUs. To see its sbatch script: octavo submit --dry-run deploy/slurm.yaml
launch:
  launcher: slurm
  ranks: 8
  slurm: {partition: gpu, nodes: 2, gpus-per-node: 4, cpus-per-task: 8, time: "4:00:00"}
  setup: module load cuda openmpi

data:
  train: {synthetic: {samples: 10000}}
model: {input: [64, 64, 3], zoo: resnet18, classes: 10}
train:
  batch: 256
  stages: [{mode: float, epochs: 2}, {mode: qat, epochs: 1, learning_rate: 1e-5}]
