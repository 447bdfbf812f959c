# Three tries a method; NSR has no constant. EntroPIC has three more. Pushing entropy down to its target costs it much
# accuracy, so these switch it on at about the step where GRPO's entropy gets there.
base: ../countdown.yaml
set: {data.eval: [countdown_dev]}
runs:
  tune_entropic:
    method.name: entropic
    grid: {method.target: [0.1, 0.2, 0.3]}
  tune_entropic_from_70: {method: {name: entropic, target: 0.3, start: 70}}
  tune_entropic_from_125: {method: {name: entropic, target: 0.2, start: 125}}
  tune_entropic_from_200: {method: {name: entropic, target: 0.13, start: 200}}
  tune_aec:
    method: {name: aec, delta: 5e-3, limit: 0.3}  # the lab's gradients need a far larger bonus than a 7B model's
    grid: {method.target: [0.1, 0.2, 0.3]}
  tune_clip_cov:
    method.name: clip_cov
    grid: {method.share: [2e-4, 5e-3, 2e-2]}
  tune_dmmpt:
    method.name: dmmpt
    grid: {method.tau: [0.7, 0.9, 0.99]}
seeds: [100]
analysis: false
