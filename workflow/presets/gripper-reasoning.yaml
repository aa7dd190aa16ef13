# A chat model that has no thinking mode is told to reason, and is probed along its traces.
# The splits are small, so that it runs on a laptop. docs/reasoning.md has the result.
inherit: false
output: results/gripper-reasoning

datasets:
  gripper:
    {world: gripper, containers: 3, objects: 1, moved: 1, plan_length: [1, 3], variants: base,
     wording: short, train: 20, probe: 128, validation: 32, test: 64}
models:
  smollm2-360m: {source: HuggingFaceTB/SmolLM2-360M-Instruct}

experiments:
  - {dataset: gripper, model: smollm2-360m, adaptations: [icl]}

plan: {thinking: true, max_trace_tokens: 160, max_new_tokens: 32, batch_size: 32}
activations: {sites: [reasoning], states: one}
probe: {predicates: [agentLoc, subgoal, nextObjDirect], seeds: [0]}
interventions: {facts: []}
