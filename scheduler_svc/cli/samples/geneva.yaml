partnerships:
  alps: {members: ["peer:lyon"]}

resources:
  cpu:
    tariffs:
      - {rates: {cpu: 0.04}, currency: CHF}
      - {rates: {cpu: 0.03}, currency: CHF, partnership: alps}
    instances:
      - id: rack-a
        capacity: {cpu: 256, memory: 1Ti}
        access: {ssh: login.geneva.example}
      - id: rack-b
        capacity: {cpu: 128, memory: 512Gi}
        access: {ssh: login.geneva.example}
  archive:
    kind: storage
    instances:
      - id: ceph
        capacity: {storage: 800TB}
        access: {url: "s3://archive.geneva.example"}

quotas:
  guests: {subject: peers, max_concurrent: {storage: 200TB}, max_priority: 50}
  projects: {subject: "project:*", max_spend: {CHF: 20000}, period: month}
