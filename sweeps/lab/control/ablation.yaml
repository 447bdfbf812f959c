# The floor and the cooling apart, at the rate that was tuned for the advantage alone. same_rate.yaml has both together.
runs:
  dim32_floor_grpo: {base: tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: grpo, cooling: 0}}
  dim32_cooling_grpo: {base: tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: grpo, floor_power: null}}
  dim32_floor_maxrl: {base: tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: maxrl, cooling: 0}, eval: [{data: paths_test, temperature: 0.5}]}
  dim32_cooling_maxrl: {base: tasks/dim32.yaml, optim.lr: 7e-4, method: {name: track, advantage: maxrl, floor_power: null}}
  glossary_floor_grpo: {base: tasks/glossary.yaml, optim.lr: 7e-4, method: {name: track, advantage: grpo, cooling: 0}}
  glossary_cooling_grpo: {base: tasks/glossary.yaml, optim.lr: 7e-4, method: {name: track, advantage: grpo, floor_power: null}}
  glossary_floor_maxrl: {base: tasks/glossary.yaml, optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, cooling: 0}, eval: [{data: glossary_test, temperature: 0.5}]}
  glossary_cooling_maxrl: {base: tasks/glossary.yaml, optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, floor_power: null}}
seeds: [0, 1, 2, 3, 4]
analysis: false
