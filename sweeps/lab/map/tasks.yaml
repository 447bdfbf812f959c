# The map's tasks, with GRPO alone. They were chosen by this sweep's scores, before any other method ran on them.
base: ../paths.yaml
set: {steps: 400, optim.lr: 1e-3, data.eval: [paths_dev]}
runs:
  survey_guided24: {paths: {nodes: 24, hops: 6, guided: 0.5, warm_start: 800}}
  survey_taught32: {paths: {nodes: 32, hops: 6, warm_start: 1200}}
  survey_wide48: {paths: {nodes: 48, hops: 6, warm_start: 800}}
  survey_short32: {paths: {nodes: 32, hops: 4}}
  survey_flat32: {paths: {nodes: 32, hops: 6, skew: 0}}
  survey_skewed40: {paths: {skew: 3}}
  survey_plain40:
  survey_blind32: {paths: {nodes: 32, hops: 4, skew: 3, guided: 0.05}}
  survey_long96: {steps: 1500, paths: {nodes: 96, hops: 6, warm_start: 2000}}
  survey_countdown: {base: ../countdown.yaml, steps: 600, optim.decay: 0.5, data.eval: [countdown_dev]}
seeds: [100]
analysis: false
