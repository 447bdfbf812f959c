# The lab preset's constants cannot hold a low target. This search judges others by how far off target they are.
base: ../countdown.yaml
set: {steps: 150, data.eval: [], method: {name: entropic, target: 0.3, ki: 0.2}}
runs:
  gains:
    grid: {method.tau: [0, 0.3], method.normalisation: [paper], method.kp: [2, 5]}
  gains_code:
    grid: {method.tau: [0.5, 0.7], method.kp: [2, 5]}
  gains_high:
    grid: {method.kp: [10, 20], method.ki: [0.2, 1]}
seeds: [100]
analysis: false
