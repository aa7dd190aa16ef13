# The default study in the paper's sentences and the model's chat template. It has twice the tokens.
inherit: false
output: results/gripper-sentences

datasets:
  gripper-small:
    world: gripper
    containers: 3
    objects: [1, 2] # in each container
    moved: 1 # objects that the goal moves
    plan_length: [1, 4]
    variants: [base]
    wording: short # a one-line instruction, and answers like "Grab key."
    train: 2080
    probe: 600
    validation: 150
    test: 200
    curriculum: # training starts on these easier problems; no other split has them
      - {share: 0.25, containers: 2, objects: [0, 1]}
      - {share: 0.05, containers: 2, objects: 1}
      - {share: 0.15, containers: 2}

models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - dataset: gripper-small
    model: smollm2-135m
    adaptations: [icl, sft]
    interventions: {adaptations: [sft]} # a verdict on use needs a model that is often right

plan: {max_new_tokens: 24}
