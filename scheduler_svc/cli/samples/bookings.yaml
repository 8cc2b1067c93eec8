# By the peer that is asked. They all fit at whatever hour the demo starts.
lyon:
  - {name: Climate ensemble, on: lyon/cpu, demand: {cpu: 56, memory: 192Gi}, at: now, for: 30h, priority: 20}
  - {name: Protein folding, on: lyon/gpu, demand: {gpu: 6}, at: now, for: 5h, priority: 10}
  - {name: Survey images, on: lyon/scratch, demand: {storage: 18TB}, at: now, for: 4d}
  - {name: Student lab, on: lyon/gpu, demand: {gpu: 4}, at: tomorrow 14:00, for: 3h, priority: 80}
  - {name: Genome assembly, on: lyon/cpu, demand: {cpu: 40, memory: 1Ti}, at: +3h, for: 2d, priority: 40}
  - {name: Parameter sweep, on: lyon/gpu, demand: {gpu: 8}, at: +2d, for: 18h}
  - {workflow: variants, at: +1d}
  - {workflow: train, at: +3d}
  - {name: Flood forecast, on: lyon/cluster, demand: {gpu: 4}, nodes: 4, where: {rack: a}, at: now, for: 9h}
  - {name: Tumour segmentation, on: paris/hpc, demand: {gpu: 8}, nodes: 4, where: {rack: r4}, at: +10h, for: 26h}
paris:
  # The demo's first check meets this one, so no other may be on paris/gpu tomorrow from 09:40 to 16:00.
  - {name: Fine-tuning, on: paris/gpu, demand: {gpu: 6}, at: tomorrow 10:00, for: 3h37m, priority: 30}
  - {name: Speech benchmark, on: paris/gpu, demand: {gpu: 4}, at: now, for: 3h}
  - {name: Fluid dynamics, on: paris/cpu, demand: {cpu: 384, memory: 1Ti}, at: +1h, for: 3d, priority: 50}
  - {workflow: notebook, at: +2d}
  # The check for four H100 nodes meets these two, which leave three free in one rack and two in the other.
  - {name: Language model, on: paris/hpc, demand: {gpu: 8}, nodes: 13, where: {rack: r1}, at: now, until: tomorrow 14:12}
  - {name: Weather model, on: paris/hpc, demand: {gpu: 8}, nodes: 14, where: {rack: r2}, at: now, for: 5d}
  - {name: Video model, on: paris/hpc, demand: {gpu: 8}, nodes: 8, where: {rack: r3}, at: +6h, for: 2d}
  - {name: Learning-rate search, on: paris/hpc, demand: {gpu: 1}, copies: 30, where: {rack: r4}, at: now, for: 20h}
  - {name: Speech model, on: paris/hpc, demand: {gpu: 8}, nodes: 3, where: {rack: r3}, at: now, for: 14h}
  - {name: Galaxy survey, on: paris/hpc, demand: {gpu: 8}, nodes: 7, where: {rack: r3}, at: +22h, for: 12h}
  - {name: Materials search, on: paris/hpc, demand: {gpu: 8}, nodes: 5, where: {rack: r3}, at: +44h, for: 30h}
  - {name: Robot policy, on: paris/hpc, demand: {gpu: 8}, nodes: 7, where: {rack: r4}, at: +4h, for: 12h}
  - {name: Translation, on: paris/hpc, demand: {gpu: 8}, nodes: 10, where: {rack: r4}, at: +30h, for: 10h}
geneva:
  - {name: Detector simulation, on: geneva/cpu, demand: {cpu: 192}, at: now, for: 2d, priority: 60}
  - {name: Raw events, on: geneva/archive, demand: {storage: 520TB}, at: now, for: 7d, priority: 90}
  - {name: Nightly calibration, on: geneva/cpu, demand: {cpu: 48}, cron: 0 1 * * *, count: 7, for: 3h, priority: 70}
