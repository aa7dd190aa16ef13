# The preset `gripper-sentences` with every control, and with the paper's probe at five layers.
# It shares that preset's tuned model.
inherit: false
output: results/gripper-controls

datasets:
  gripper-small:
    {world: gripper, containers: 3, objects: [1, 2], moved: 1, plan_length: [1, 4], variants: base,
     wording: short, train: 2080, probe: 600, validation: 150, test: 200,
     curriculum: [{share: 0.25, containers: 2, objects: [0, 1]}, {share: 0.05, containers: 2, objects: 1},
                  {share: 0.15, containers: 2}]}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {name: layers, dataset: gripper-small, model: smollm2-135m, activations: {layers: [6, 12, 18, -6, -1]}}
  - {name: random-weights, dataset: gripper-small, model: smollm2-135m, adaptations: [untrained]}
  - {name: own-answers, dataset: gripper-small, model: smollm2-135m, adaptations: [sft], activations: {along: own}}

probe: {seeds: [0], control_task: true}
