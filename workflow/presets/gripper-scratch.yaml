# Table 5's column for the Transformer: a small model, trained from scratch on problems of the
# paper's size. docs/known-results.md has the result. To give it more time, raise `train`.
inherit: false
output: results/gripper-scratch

datasets:
  gripper:
    world: gripper
    containers: 5
    objects: [1, 4]
    letters: counted
    plan_length: [2, 6]
    wording: short
    instruction: "" # a model without pretraining learns nothing from it
    train: 100000
    probe: 2400
    validation: 200
    test: 400
    curriculum:
      - {share: 0.2, containers: 2, objects: [0, 1], moved: 1, plan_length: [1, 3]}
      - {share: 0.2, containers: 3, objects: [0, 1], moved: 1, plan_length: [1, 4]}
      - {share: 0.2, objects: [0, 2], moved: 1, plan_length: [1, 5]}
models:
  transformer: {shape: {blocks: 4, width: 96, heads: 4}}

experiments:
  - {dataset: gripper, model: transformer, adaptations: [scratch]}

scratch: {optimizer: muon, learning_rate: 4e-3, batch_size: 16}
activations: {layers: [2, 3, 4], states: one, sweep: false, after_verb: true}
probe: # the paper's protocol, with smaller probes
  width: 128
  epochs: 10
  seeds: [0]
  candidates: 5
  standardize: false
  network_per_slot: true
  keep_weights: false
interventions: {facts: []} # the paper makes none
report:
  tables:
    table5: {of: recovery, published: true, caption: Recovery on GRIPPER.}
