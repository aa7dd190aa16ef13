# GRIPPER with 3 containers, with every control and a sweep of layers, as in `gripper-smollm2`.
inherit: false
output: results/gripper-controls

datasets:
  gripper-small:
    {world: gripper, containers: 3, objects: [1, 2], moved: 1, plan_length: [2, 4], variants: base,
     wording: short, train: 2400, probe: 600, validation: 150, test: 200}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {name: layers, dataset: gripper-small, model: smollm2-135m, activations: {layers: [6, 12, 18, -6, -1]}}
  - {name: random-weights, dataset: gripper-small, model: smollm2-135m, adaptations: [untrained]}
  - {name: own-answers, dataset: gripper-small, model: smollm2-135m, adaptations: [sft], activations: {along: own}}

finetune: {optimizer: muon, learning_rate: 5e-4, batch_size: 4, decay: 0.4}
plan: {max_new_tokens: 24}
activations: {after_verb: true} # as in the `paper` preset
probe: {width: 128, epochs: 12, seeds: [0], control_task: true}
