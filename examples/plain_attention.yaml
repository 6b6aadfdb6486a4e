version: 1
model: plain_attention
kernels:
  specialized: {op: ./plain_attention}
  pipelined: {op: ./plain_attention, with: {specialize: false}}
