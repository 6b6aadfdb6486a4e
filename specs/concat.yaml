# Concat needs no constants: this one bundle serves every dtype, rank and number of inputs.
version: 1
model: concat
kernels:
  concat:
    op: concat
