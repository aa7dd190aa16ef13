# The recipe of `gripper-controls` on a GRIPPER one container larger, between its size and the paper's.
inherit: false
output: results/gripper-four

datasets:
  four:
    {world: gripper, containers: 4, objects: [1, 2], moved: 1, plan_length: [2, 5], variants: base,
     wording: short, train: 2400, probe: 400, validation: 100, test: 160}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {dataset: four, model: smollm2-135m, adaptations: [icl, sft]}

finetune: {optimizer: muon, learning_rate: 5e-4, batch_size: 4, decay: 0.4}
plan: {max_new_tokens: 32}
activations: {after_verb: true} # as in the `paper` preset
probe: {width: 128, epochs: 10, seeds: [0], candidates: 5, control_task: true}
