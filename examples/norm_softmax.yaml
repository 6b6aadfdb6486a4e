version: 1
model: norm_softmax
kernels:
  norm_softmax: {op: ./norm_softmax, with: {width: 4096}}
