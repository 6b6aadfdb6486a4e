version: 1
model: tensor_cores
kernels:
  fp8_matmul: {op: ./fp8_matmul}
  attention: {op: ./attention}
