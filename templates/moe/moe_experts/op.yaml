version: 2
description: Sends each token through its experts' two matrices, and adds up the results by their weights.

include: [{file: ../experts.yaml, names: all}]

constants:
  experts: {type: int, min: 1, max: 1088, example: 256}
  topk: {type: int, min: 1, max: 96, example: 8}

define:
  held: experts
  slots: topk

reference:
  workspace:
    activations: {dtype: dtype, shape: [pairs, intermediate]}
  launch:
    - kernel: reference.tl:up
      grid: [pairs, intermediate // 32]
      args: {matrix: {tensor: w13}, scales: {tensor: w13_scales}, bias: {tensor: w13_bias}}
    - kernel: reference.tl:down
      grid: [tokens, width // 32]
      args: {matrix: {tensor: w2}, scales: {tensor: w2_scales}, bias: {tensor: w2_bias}}

examples:
  shapes: {tokens: [1, 4, 32, 256, 1024, 4096]}
  let: {map_size: 2 * experts}
  inputs:
    ids: {distinct: [0, experts]}
    weights: {uniform: [0, 0.25]}
    w13: {normal: [0, 64 if fp8 else 0.02]}
    w2: {normal: [0, 64 if fp8 else 0.02]}
    w13_scales: {uniform: [1e-4, 5e-4]}
    w2_scales: {uniform: [1e-4, 5e-4]}
  floor: empty
  cases:
    even: {timed: true}
    one_expert: {shapes: &awkward {tokens: [3, 37]}, inputs: {ids: experts - 1}}
    broken:
      shapes: *awkward
      inputs:
        hidden: {normal: [0, 1], sprinkle_rows: {values: [nan, 0], share: 0.3}}
        ids: {integers: [-2, experts + 2]}
    mapped:
      shapes: *awkward
      inputs: {ids: {integers: [-2, map_size + 2]}, expert_map: {integers: [-2, experts + 2]}}

compare:
  output: {kernel: compare.tl:rows_agree, grid: tokens}
