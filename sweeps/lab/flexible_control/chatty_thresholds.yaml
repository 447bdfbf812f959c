# Entropy differs widely between seeds on this task, so there are ten.
base: ../chatty.yaml
set: {steps: 100, data.eval: []}
runs:
  alone_grpo:
  alone_dynamic_upper: {method.name: dynamic_upper}
  alone_dynamic_lower: {method.name: dynamic_lower}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
analysis: false
