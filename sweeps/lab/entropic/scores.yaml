base: ../countdown.yaml
runs:
  grpo: {ledger: {every: 3, own_batch: true}}  # the same run as in entropy_dynamics/scores.yaml
  entropic: {method: {name: entropic, target: 0.2, start: 125}}
  nsr: {method.name: nsr}
  aec: {method: {name: aec, target: 0.1, delta: 5e-3, limit: 0.3}}
  clip_cov: {method: {name: clip_cov, share: 2e-2}}
  dmmpt: {method: {name: dmmpt, tau: 0.7}}

  # Entropy falls twice as fast at a lower temperature, and with four updates.
  cool_grpo: &cool {steps: 150, rollout.temperature: 0.6}
  cool_entropic: {<<: *cool, method: &entropic {name: entropic, target: 0.2, start: 60}}
  off_policy_grpo: &off_policy {steps: 150, optim.updates: 4}
  off_policy_pi: {<<: *off_policy, method: *entropic}
  off_policy_p: {<<: *off_policy, method: {<<: *entropic, ki: 0}}
  kl_cov: {<<: *off_policy, method: {name: kl_cov}}
seeds: [0, 1, 2, 3, 4]
analysis: false
