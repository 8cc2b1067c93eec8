# The bookings that are drawn for each resource. They stay out of the `spare` times, given in rising order,
# in which the examples of the README, the docs and the demo itself book.
lyon/cpu:
  count: 13
  hours: [3, 4, 6, 8, 12, 20]
  names: [Read alignment, Mesh refinement, Monte Carlo batch, Phylogeny, Docking screen, Ocean reanalysis]
  demands: [{cpu: 16, memory: 64Gi}, {cpu: 24, memory: 96Gi}, {cpu: 32, memory: 128Gi}, {cpu: 48, memory: 192Gi}]
  spare: [[now, +2h], [tomorrow 18:00, tomorrow 18:30]]
lyon/gpu:
  count: 13
  hours: [2, 4, 6, 9, 12, 16]
  names: [Cryo-EM refinement, Segmentation, Molecular dynamics, Embedding run, Ablation study, Basecalling]
  demands: [{gpu: 1, cpu: 8}, {gpu: 2, cpu: 16}, {gpu: 2, cpu: 8}, {gpu: 4, cpu: 24}, {gpu: 6, cpu: 32}]
  spare: [[now, +5h], [tomorrow 20:30, tomorrow 21:00]]
lyon/scratch: # Together with the written ones, these cannot fill it.
  count: 5
  hours: [24, 48, 72]
  names: [Checkpoints, Sequencer output, Microscopy stack, Training shards]
  demands: [{storage: 1TB}, {storage: 2TB}, {storage: 3500GB}]
paris/gpu:
  count: 11
  hours: [3, 4, 6, 8, 12]
  names: [Pre-training, Model evaluation, Diffusion sampling, Distillation, Weather nowcast]
  demands: [{gpu: 2, cpu: 16}, {gpu: 3, cpu: 24}, {gpu: 4, cpu: 32}, {gpu: 4, cpu: 48}, {gpu: 8, cpu: 96}]
  spare: [[now, +4h], [tomorrow 9:00, tomorrow 21:00]]
paris/cpu:
  count: 10
  hours: [4, 8, 12, 18, 30]
  names: [Crash simulation, Seismic inversion, Lattice QCD, Traffic model, Combustion study]
  demands: [{cpu: 16, memory: 64Gi}, {cpu: 64, memory: 256Gi}, {cpu: 96, memory: 384Gi}, {cpu: 128, memory: 512Gi}]
geneva/cpu:
  count: 10
  hours: [4, 6, 10, 16, 24]
  names: [Event reconstruction, Beam optics, Trigger replay, Histogram merge, Shower simulation]
  demands: [{cpu: 32, memory: 128Gi}, {cpu: 64, memory: 256Gi}, {cpu: 96, memory: 256Gi}, {cpu: 128, memory: 384Gi}]
geneva/archive:
  count: 4
  hours: [48, 72, 96]
  names: [Tape staging, Open data release, Calibration sets]
  demands: [{storage: 20TB}, {storage: 45TB}, {storage: 60TB}]
lyon/cluster:
  count: 22
  hours: [3, 5, 8, 12, 16]
  names: [Protein design, Wind farm model, Brain imaging, Drug screening, Satellite mosaics, Plasma turbulence]
  demands: [{gpu: 4}]
  nodes: [4, 6, 8, 12, 16]
