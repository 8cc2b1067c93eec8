# scheduler-svc book examples/workflow.yaml --soonest
name: Train the model
steps:
  - id: prepare
    resource: local/gpu
    demand: {cpu: 16, memory: 64Gi}
    duration_s: 1800
  - id: train
    after: [prepare]
    resource: local/gpu
    demand: {cpu: 8, gpu: 4}
    duration_s: 7200
storage:
  - id: data
    resource: local/scratch
    demand: {storage: 500GB}
