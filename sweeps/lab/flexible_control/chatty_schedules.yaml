base: ../chatty.yaml
runs:
  chatty_grpo:
  chatty_id: {method.name: id}
  chatty_did: {method.name: did}
  chatty_od: {method.name: od}
  chatty_id_prose: {method: {name: id, phase_two: prose}}
  chatty_did_prose: {method: {name: did, phase_two: prose}}
seeds: [0, 1, 2, 3, 4]
analysis: false
