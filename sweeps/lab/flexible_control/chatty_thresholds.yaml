# Entropy differs widely between seeds on this lab, so there are ten.
base: ../chatty.yaml
set: {steps: 100, data.eval: []}
runs:
  chatty_alone_grpo:
  chatty_alone_upper: {method.name: dynamic_upper}
  chatty_alone_lower: {method.name: dynamic_lower}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
analysis: false
