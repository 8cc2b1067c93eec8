# scheduler-svc apply examples/site.yaml
#
# A site file is YAML, TOML or JSON. Its sections are partnerships, resources, workflows, quotas,
# notifications and maintenance. Each is a map by id, or a list of items with an `id`, and the fields are
# those of the HTTP API. A file that is one workflow is stored under its `id`, or else the file's name.
#
# The whole file is validated first. The sections are then applied in the order above, so a refusal leaves
# the earlier items applied. A repeated key is an error, and `no`, `on` and `010` stay as they are written.
#
# An instance's `id` and a maintenance's `instances` may be a range, such as g[001-256], g[1-3,7],h1 or
# r[1-2]n[01-16], and so may a value in `where`. Each number is as wide as the first of its range.
# Quote a range between braces or brackets, and any value that begins with >, ! or *.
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

# Times are read as on the command line. A window that is over is skipped, and one with `soonest` is planned
# anew each time that the file is applied.
# maintenance:
#   firmware: {resource: gpu, instance: a100, start: 2030-01-07 08:00, end: 16:00, reason: Firmware update}

# notifications:
#   climate: {subject: "project:climate", url: "jsons://hooks.example.org/TOKEN", events: [confirmed]}
