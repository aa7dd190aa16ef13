# Table 8 at laptop size: the same problems, with optimal plans and with random detours.
# The first model is that of the preset `gripper-sentences`, which it shares.
inherit: false
output: results/suboptimal-small

datasets:
  optimal-small: &small
    {world: gripper, containers: 3, objects: [1, 2], moved: 1, plan_length: [1, 4], variants: base,
     wording: short, train: 2080, probe: 600, validation: 150, test: 200,
     curriculum: [{share: 0.25, containers: 2, objects: [0, 1]}, {share: 0.05, containers: 2, objects: 1},
                  {share: 0.15, containers: 2}]}
  suboptimal-small: {<<: *small, detours: 0.2}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {dataset: optimal-small, model: smollm2-135m, adaptations: [sft]}
  - {dataset: suboptimal-small, model: smollm2-135m, adaptations: [sft]}

report:
  tables:
    table8: {of: abstractions, caption: Tuning on optimal and on suboptimal plans.}
