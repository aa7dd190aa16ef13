# The default study: the paper's experiment at laptop size. docs/config.md lists every key.

datasets:
  gripper-small:
    world: gripper
    containers: 3
    objects: [1, 2] # in each container
    moved: 1 # objects that the goal moves
    plan_length: [1, 4]
    variants: [base]
    wording: terse # lists in place of sentences, which halves the tokens
    train: 2080
    probe: 600
    validation: 150
    test: 200
    curriculum: # training starts on these easier problems; no other split has them
      - {share: 0.25, containers: 2, objects: [0, 1]}
      - {share: 0.05, containers: 2, objects: 1}
      - {share: 0.15, containers: 2}

models:
  smollm2-135m:
    source: HuggingFaceTB/SmolLM2-135M-Instruct
    chat_template: "" # plain text; remove this line to use a model's chat template

experiments:
  - dataset: gripper-small
    model: smollm2-135m
    adaptations: [icl, sft]
    interventions: {adaptations: [sft]} # a verdict on use needs a model that is often right

# Every other setting has its default. To train three models, add `finetune: {seeds: [0, 1, 2]}`.
plan: {max_new_tokens: 24}
