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
  hpc: # g[001-064], in four racks
    pack: true
    default_per_gpu: {cpu: 8, memory: 64Gi}
    instances:
      - &node
        id: g[001-016]
        capacity: {cpu: 64, memory: 1Ti, gpu: 8}
        labels: {gpu_model: h100, gpu_memory: 80Gi, rack: r1}
        access: {ssh: "${id}.paris.example"}
      - {<<: *node, id: "g[017-032]", labels: {gpu_model: h100, gpu_memory: 80Gi, rack: r2}}
      - {<<: *node, id: "g[033-048]", labels: {gpu_model: a100, gpu_memory: 80Gi, rack: r3}}
      - {<<: *node, id: "g[049-064]", labels: {gpu_model: a100, gpu_memory: 40Gi, rack: r4}}

workflows:
  notebook:
    name: Notebook with a GPU
    steps:
      - {id: session, resource: paris/gpu, demand: {cpu: 8, memory: 64Gi, gpu: 1}, duration_s: 14400}

maintenance:
  cooling: {resource: hpc, where: {rack: r4}, start: +48h, end: +8h, reason: Cooling repair}

quotas:
  guests: {subject: peers, max_duration_s: 604800, max_priority: 50}
