# GRPO alone on candidates for the map. Its scores chose the small tasks in tasks/, before any other method ran on them.
base: ../paths.yaml
set: {steps: 400, optim.lr: 1e-3, data.eval: [paths_dev]}
runs:
  survey_guided24: {paths: {nodes: 24, hops: 6, guided: 0.5, warm_start: 800}}
  survey_guided32: {paths: {nodes: 32, hops: 6, guided: 0.6, warm_start: 800}}
  survey_taught32: {paths: {nodes: 32, hops: 6, warm_start: 1200}}
  survey_flat32: {paths: {nodes: 32, hops: 6, skew: 0}}
  survey_short32: {paths: {nodes: 32, hops: 4}}
  survey_skewed32: {paths: {nodes: 32, skew: 3}}
  survey_dim32: {paths: {nodes: 32, skew: 3, guided: 0.1}}
  survey_blind32: {paths: {nodes: 32, hops: 4, skew: 3, guided: 0.05}}
seeds: [100]
analysis: false
