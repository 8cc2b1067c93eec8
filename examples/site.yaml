# scheduler-svc apply examples/site.yaml
resources:
  gpu:
    instances:
      - id: a100
        capacity: {cpu: 64, memory: 512Gi, gpu: 8}
        access: {ssh: a100.example.org}
  scratch:
    kind: storage
    instances:
      - id: nvme
        capacity: {storage: 10TB}

workflows:
  notebook:
    name: Notebook with a GPU
    steps:
      - id: session
        resource: local/gpu
        demand: {cpu: 4, memory: 32Gi, gpu: 1}
        duration_s: 14400

quotas:
  guests:
    subject: peers
    max_concurrent: {gpu: 4}
    max_duration_s: 86400
