# Table 8 at laptop size: the same problems, with optimal plans and with random detours.
# The first model is that of `gripper-controls`, so it is trained once for both.
inherit: false
output: results/suboptimal-small

datasets:
  optimal-small: &small
    {world: gripper, containers: 3, objects: [1, 2], moved: 1, plan_length: [2, 4], variants: base,
     wording: short, train: 2400, probe: 600, validation: 150, test: 200}
  suboptimal-small: {<<: *small, detours: 0.2}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {dataset: optimal-small, model: smollm2-135m, adaptations: [sft]}
  - {dataset: suboptimal-small, model: smollm2-135m, adaptations: [sft]}

finetune: {optimizer: muon, learning_rate: 5e-4, batch_size: 4, decay: 0.4}
plan: {max_new_tokens: 56}
activations: {after_verb: true} # as in the `paper` preset
probe: {width: 128, epochs: 12}
report:
  tables:
    table8: {of: abstractions, caption: Tuning on optimal and on suboptimal plans.}
