# The simulated Slurm behind lyon/cluster, and the jobs that it runs outside any booking.
nodes: c[01-48]
jobs:
  # This one is on a node of a running booking, which is therefore at risk.
  - {what: job 4711, nodes: c01, start: now, end: +6h}
  - {what: job 4820, nodes: "c[43-48]", start: now, end: +11h}
  - {what: job 4836, nodes: "c[41-48]", start: +38h, end: +52h}
