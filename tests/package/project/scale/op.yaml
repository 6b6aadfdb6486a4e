version: 1
description: Gathers the first element of each tensor in a list, and scales it.
arguments:
  inputs: {list: true, dtype: f32, shape: [1]}
  factor: {scalar: f32, default: 3}
  output: {role: out, dtype: f32, shape: ["len(inputs)"]}
reference:
  launch:
    kernel: scale.tl:scale
    list: inputs
    chunk: 2
    grid: len(chunk(inputs))
    args:
      sources: {column: address(item), dtype: u64}
      places: {column: index(item)}
