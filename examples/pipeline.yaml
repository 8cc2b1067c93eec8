# scheduler-svc check examples/pipeline.yaml --flexible
name: Train two models
steps:
  - {id: fetch, resource: local/gpu, demand: {cpu: 8}, duration_s: 1800}
  - {id: train-small, resource: local/gpu, demand: {gpu: 2}, duration_s: 3600, after: [fetch]}
  - {id: train-large, resource: local/gpu, demand: {gpu: 8}, duration_s: 7200, after: [fetch]}
  - {id: compare, resource: local/gpu, demand: {cpu: 4}, duration_s: 1800, after: [train-small, train-large]}
storage:
  - {id: data, resource: local/scratch, demand: {storage: 500GB}}
