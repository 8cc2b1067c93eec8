resources:
  gpu:
    instances:
      - id: h100
        capacity: {cpu: 96, memory: 1Ti, gpu: 8}
        access: {ssh: h100.paris.example, url: "https://notebooks.paris.example"}
  cpu:
    instances:
      - {id: batch, capacity: {cpu: 512, memory: 2Ti}}
      - {id: interactive, capacity: {cpu: 32, memory: 128Gi}}

workflows:
  notebook:
    name: Notebook with a GPU
    steps:
      - {id: session, resource: paris/gpu, demand: {cpu: 8, memory: 64Gi, gpu: 1}, duration_s: 14400}

quotas:
  guests: {subject: peers, max_duration_s: 604800, max_priority: 50}
