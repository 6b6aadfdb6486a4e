version: 1
model: matmul
kernels:
  matmul: {op: ./matmul}
