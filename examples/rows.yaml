version: 1
model: rows
kernels:
  norm: {op: ./rms_norm, with: {width: 4096}}
  softmax: {op: ./softmax, with: {width: 4096}}
