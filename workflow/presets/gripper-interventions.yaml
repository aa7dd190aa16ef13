# Every causal test on the small GRIPPER, with probes at the same sites and layers.
# It shares the tuned model of the preset `gripper-sentences`.
inherit: false
output: results/gripper-interventions

datasets:
  gripper-small:
    {world: gripper, containers: 3, objects: [1, 2], moved: 1, plan_length: [1, 4], variants: base,
     wording: short, train: 2080, probe: 600, validation: 150, test: 200,
     curriculum: [{share: 0.25, containers: 2, objects: [0, 1]}, {share: 0.05, containers: 2, objects: 1},
                  {share: 0.15, containers: 2}]}
models:
  smollm2-135m: {source: HuggingFaceTB/SmolLM2-135M-Instruct}

experiments:
  - {dataset: gripper-small, model: smollm2-135m, adaptations: [sft]}

plan: {max_new_tokens: 24}
activations:
  sites: &sites [mention, state, verb, action]
  layers: &layers [4, 12, 18, 25]
probe:
  predicates: &facts [agentLoc, store_u, store_g] # the agent's place, the objects' places and the goal
  seeds: [0]
interventions: {facts: *facts, methods: [patch, swap, das, erase], sites: *sites, layers: *layers, pairs: 120}
