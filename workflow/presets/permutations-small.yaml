# A known answer for the site `reasoning`: a small model learns to follow three letters through ten
# moves on a scratchpad, and is probed along its own traces. docs/reasoning.md has the result.
inherit: false
output: results/permutations-small

datasets:
  permutations:
    {world: permutations, instruction: "", train: 6400, probe: 600, validation: 150, test: 300}
models:
  tiny: {shape: {blocks: 2, width: 64, heads: 4, context: 256, positions: learned}}

experiments:
  - {dataset: permutations, model: tiny, adaptations: [scratch]}

scratch: {optimizer: muon, learning_rate: 4e-3, batch_size: 16}
plan: {batch_size: 64}
activations: {layers: [2], sites: [reasoning], batch_size: 64}
probe: {depth: 1, seeds: [0], epochs: 8}
