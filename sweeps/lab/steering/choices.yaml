# The tuned steer of scores.yaml, with one choice changed at a time. Targets are multiples of the first step's entropy.
base: ../countdown.yaml
set:
  steps: 600
  method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.1, 0.4], [0.5, 0.3], [1, 0.1]]}
runs:
  curve_constant: {method.target: 0.4}
  curve_collapse: {method.target: [[0, 1], [0.1, 0.5], [0.45, 0.5], [0.75, 0.12], [1, 0.04]]}
  curve_rise: {method.target: [[0, 1], [0.25, 1.2], [0.7, 0.25], [1, 0.1]]}
  actuator:
    grid: {method.actuator: [reweight, discriminator]}
seeds: [0, 1, 2, 3, 4]
analysis: false
