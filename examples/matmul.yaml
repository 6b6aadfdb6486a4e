version: 1
model: matmul
kernels:
  matmul: {op: ./matmul}
  expert_matmul: {op: ./expert_matmul}
