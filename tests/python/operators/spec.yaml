model: toys
kernels:
  affine: {op: ./affine, with: {width: 6, dtype: [f32, bf16]}}
  tally: {op: ./tally}
