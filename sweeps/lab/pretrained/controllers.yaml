# Nothing here is tuned. EntroPIC has the lab's gains, scaled down for a target over three times as high.
base: ../../../experiments/pretrained/addition.yaml
runs:
  smollm2_grpo:
  smollm2_entropic:
    method: {name: entropic, target: 0.6, relative: true, tau: 0.5, kp: 6, ki: 0.3, anti_windup: true}
  smollm2_steer:
    method: {name: steer, target: 0.6, relative: true}
seeds: [0]
analysis: false
