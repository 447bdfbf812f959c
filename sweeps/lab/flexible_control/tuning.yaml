# Ent-Reg is the one method here whose source gives no constant. All others keep their published ones.
base: ../noisy.yaml
runs:
  tune_entropy_bonus:
    method.name: entropy_bonus
    grid: {method.coefficient: [1e-3, 1e-2, 1e-1]}
seeds: [100]
eval:
  - {data: [countdown_dev], reward: countdown}
analysis: false
