# The recipe of `gripper-controls` on a GRIPPER of the paper's size, with every control and a sweep of layers.
inherit: false
output: results/gripper-smollm2

datasets:
  gripper:
    {world: gripper, containers: 5, objects: [1, 4], wording: short,
     train: 2400, probe: 400, validation: 100, test: 160}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {name: layers, dataset: gripper, model: smollm2-135m, activations: {layers: [6, 12, 18, -6, -1]}}
  - {name: random-weights, dataset: gripper, model: smollm2-135m, adaptations: [untrained]}
  - {name: own-answers, dataset: gripper, model: smollm2-135m, adaptations: [sft], activations: {along: own}}

finetune: {optimizer: muon, learning_rate: 5e-4, batch_size: 4, decay: 0.4}
plan: {max_new_tokens: 32}
activations: {after_verb: true} # as in the `paper` preset
probe: {width: 128, epochs: 10, seeds: [0], candidates: 5, control_task: true}
report:
  breakdowns: [variant, step, solved, seen, changed]
  tables:
    table5: {of: recovery, also_layer: -6, caption: Recovery on GRIPPER.}
