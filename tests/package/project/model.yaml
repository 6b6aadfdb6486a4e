model: example
kernels:
  scale: {op: ./scale}
