resources:
  cpu:
    instances:
      - id: node-1
        capacity: &node {cpu: 64, memory: 256Gi}
        access: {ssh: node-1.lyon.example}
      - id: node-2
        capacity: *node
        access: {ssh: node-2.lyon.example}
      - id: bigmem
        capacity: {cpu: 48, memory: 1536Gi}
        access: {ssh: bigmem.lyon.example}
  gpu:
    instances:
      - id: a100
        capacity: {cpu: 64, memory: 512Gi, gpu: 8}
        access: {ssh: a100.lyon.example}
      - id: l40s
        capacity: {cpu: 32, memory: 256Gi, gpu: 4}
        access: {ssh: l40s.lyon.example}
  cluster: # c[01-48], in three racks. Its Slurm is simulated: see slurm.yaml
    backend: {kind: slurm, grants: {"peer:lyon": {accounts: [lyon]}, peers: {accounts: [guests]}}}
    pack: true
    default_per_gpu: {cpu: 8, memory: 64Gi}
    instances:
      - &rack
        id: c[01-16]
        capacity: {cpu: 32, memory: 256Gi, gpu: 4}
        labels: {gpu_model: l40s, gpu_memory: 48Gi, rack: a}
        access: {ssh: login.lyon.example}
      - {<<: *rack, id: "c[17-32]", labels: {gpu_model: l40s, gpu_memory: 48Gi, rack: b}}
      - {<<: *rack, id: "c[33-48]", labels: {gpu_model: l40s, gpu_memory: 48Gi, rack: c}}
  scratch:
    kind: storage
    instances:
      - id: nvme
        capacity: {storage: 40TB}
        access: {path: /scratch}

workflows:
  train:
    name: Train the model
    steps:
      - {id: prepare, resource: lyon/cpu, demand: {cpu: 8, memory: 32Gi}, duration_s: 1800}
      - {id: train, after: [prepare], resource: paris/gpu, demand: {gpu: 2}, duration_s: 7200}
      - {id: evaluate, after: [train], resource: lyon/gpu, demand: {gpu: 1}, duration_s: 900}
    storage:
      - {id: scratch, resource: lyon/scratch, demand: {storage: 500GB}}
  variants:
    name: Call variants
    steps:
      - {id: align-tumour, resource: lyon/cpu, demand: {cpu: 32, memory: 96Gi}, duration_s: 10800, output: 900GB}
      - {id: align-normal, resource: lyon/cpu, demand: {cpu: 32, memory: 96Gi}, duration_s: 7200, output: 600GB}
      - id: call
        after: [align-tumour, align-normal]
        resource: geneva/cpu
        demand: {cpu: 64, memory: 128Gi}
        duration_s: 5400
    storage:
      - {id: reads, resource: lyon/scratch, demand: {storage: 2TB}, used_by: [align-tumour, align-normal]}
      - {id: results, resource: geneva/archive, demand: {storage: 300GB}, used_by: [call]}

quotas:
  guests: {subject: peers, max_concurrent: {gpu: 8}, max_priority: 50}

maintenance:
  firmware: {resource: cpu, instance: node-2, start: +100h, end: +8h, reason: Firmware update}
