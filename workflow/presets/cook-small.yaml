# COOK at laptop size: Figure 7 and Table 6, on a 2 x 2 grid.
inherit: false
output: results/cook-small

datasets:
  cook-small:
    {world: cook, grid: [2, 2], objects: 1, moved: 1, plan_length: [2, 4], variants: base, wording: short,
     train: 2400, probe: 600, validation: 150, test: 200}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {dataset: cook-small, model: smollm2-135m, adaptations: [icl, sft]}

finetune: {optimizer: muon, learning_rate: 5e-4, batch_size: 4, decay: 0.4}
plan: {max_new_tokens: 32}
activations: {after_verb: true} # as in the `paper` preset
probe: {width: 128, epochs: 12}
report:
  tables:
    table6: {of: recovery, caption: Recovery on a small COOK.}
