# The floor and the cooling, each alone, and MaxRL evaluated at half the temperature.
runs:
  dim32_floor_maxrl: {base: ../tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: maxrl, cooling: 0}}
  dim32_cooling_maxrl: {base: ../tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: maxrl, floor_power: null}}
  dim32_floor_grpo: {base: ../tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: grpo, cooling: 0}}
  dim32_cooling_grpo: {base: ../tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: grpo, floor_power: null}}
  dim32_maxrl_cold: {base: ../tasks/dim32.yaml, optim.lr: 7e-4, method: {name: maxrl}, eval.temperature: 0.5}
seeds: [0, 1, 2, 3, 4]
analysis: false
