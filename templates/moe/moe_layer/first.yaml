# The arguments that lead moe_layer's signature. Included declarations come in the order of their files.
version: 2

arguments:
  hidden: {dtype: dtype, shape: [tokens, width]}
  gate: {dtype: gate_dtype, shape: [experts, width]}
  output: {role: out, dtype: dtype, shape: [tokens, width]}
