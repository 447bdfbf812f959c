base: ../chatty.yaml
runs:
  chatty_grpo:
  chatty_id: {method.name: id}
  chatty_did: {method.name: did}
  chatty_od: {method.name: od}
  prose_id: {method: {name: id, phase_two: prose}}
  prose_did: {method: {name: did, phase_two: prose}}
seeds: [0, 1, 2, 3, 4]
analysis: false
