constants:
  first: {type: int}
arguments:
  integers: {dtype: i64, shape: [512]}
  reals: {dtype: f64, shape: [512]}
  values: {role: in_place, dtype: i64, shape: [_]}
  kinds: {role: in_place, dtype: i32, shape: [_]}
reference:
  launch: {kernel: "rules.py:rules", grid: 1, num_warps: 8}
