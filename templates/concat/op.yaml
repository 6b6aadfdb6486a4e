version: 1
description: Joins any number of tensors along an axis, as ONNX Concat and torch.cat do.

arguments:
  inputs: {list: true, dtype: any, shape: any, strides: any}
  axis: {scalar: i64, default: 0}
  output:
    role: out
    dtype: inputs
    shape: "[joined if d == along else size(inputs[model], d) for d in range(axes)]"
    strides: any

# Values that many expressions read, computed once for each call.
dimensions:
  # The input whose shape the others must match.
  model: {default: "0 if numel(inputs[0]) else min(len(inputs) - 1 if shapeless else index(item) for item in inputs)"}
  axes: {default: "rank(inputs[model])"}
  along: {default: "axis % axes"}
  joined: {default: "sum(size(item, along) for item in inputs if rank(item) > along)"}
  element_bytes: {default: "sizeof(inputs[0])"}
  # The fast variants see the axes before `along` as rows, and the others as the bytes of a row.
  rows: {default: "max(prod(size(output, d) for d in range(along)), 1)"}
  row_axis: {default: "max(d if d < along and size(output, d) > 1 else 0 for d in range(axes))"}
  widest: {default: "max(numel(item) for item in inputs) // rows * element_bytes"}
  total_width: {default: "numel(output) // rows * element_bytes"}
  contiguous_inputs: {default: "all(contiguous(item) for item in inputs)"}
  in_rows: {default: "(contiguous_inputs or all(item_in_rows for item in inputs)) and output_in_rows"}
  # The widest access, up to 16 bytes, to which every row of every tensor is aligned.
  unit: {default: "gcd(target | target_pitch, min(min(item_unit for item in inputs if numel(item)), 16))"}
  row_bits: {default: "log2(next_power_of_2(widest // unit))"}
  # The same for the inputs' last axis, for the variant that takes any strides.
  input_run:
    default: element_bytes if contiguous_inputs else min(item_run if numel(item) else 16 for item in inputs)

define:
  # Of one input, `item`.
  shapeless: rank(item) == 1 and size(item, 0) == 0
  width: numel(item) // rows * element_bytes
  pitch: stride(item, row_axis) * element_bytes if rows > 1 and numel(item) else 0
  item_unit: gcd(width | address(item) if contiguous_inputs else width | address(item) | pitch, 16)
  slots: rows * cdiv(width + 16 - unit, 16) if numel(item) else 0
  item_in_rows: >-
    contiguous(item) or all(size(item, d) == 1 or stride(item, d) == (stride(item, row_axis) if d < along else 1)
    * prod(size(item, e) for e in range(d + 1, along if d < along else axes)) for d in range(axes))
  item_run: >-
    element_bytes if stride(item, -1) != 1 else min(gcd(address(item)
    | (stride(item, d) if d < rank(item) - 1 else size(item, d)) * element_bytes, 16) for d in range(rank(item)))
  # Of the call.
  output_in_rows: >-
    contiguous(output) or all(size(output, d) == 1
    or stride(output, d) == (stride(output, row_axis) if d < along else 1)
    * prod(size(output, e) for e in range(d + 1, along if d < along else axes)) for d in range(axes))
  target: address(output)
  target_pitch: stride(output, row_axis) * element_bytes if rows > 1 else 0
  count: len(chunk(inputs))
  place_stride: stride(output, along)
  widest_slots: rows * cdiv(widest + 16 - unit, 16)
  # The units of all inputs, were each as wide as the widest and each row a power of two.
  padded_units: (((rows - 1) << row_bits) + widest // unit) * len(inputs) if widest else 0
  largest_group: 64

require:
  - that: axes > 0
    else: "input {model} has rank 0, so it has no axis to join along"
  - that: -axes <= axis < axes or all(shapeless for item in inputs)
    else: "axis {axis} is out of range for inputs of rank {axes}: expected {-axes} to {axes - 1}"
  - that: all(rank(item) == axes or shapeless for item in inputs)
    else: "input {index(item)} has rank {rank(item)}, but input {model} has rank {axes}"
  - that: >-
      all(all(size(item, d) == size(inputs[model], d) for item in inputs if rank(item) == axes)
      for d in range(axes) if d != along)
    else: input {index(item)} has size {size(item, d)} on axis {d}, but input {model} has size {size(inputs[model], d)}
  - that: all(not overlaps(output, item) for item in inputs)
    else: "the output overlaps input {index(item)}"

variants:
  - name: equal_sizes
    each: {unroll: [2, 8]}
    when: >-
      (padded_units <= (2**17 if unroll == 2 else 2**19) or unroll == 8 and alike and modest) and in_rows
    define:
      alike: widest * len(inputs) <= 3 * total_width
      # Beyond these sizes the other variants' 16-byte accesses make up for their longer start.
      modest: >-
        (padded_units <= 2**20 if unit == 16 else widest >= 32
        and padded_units <= (2**23 if widest <= 256 and total_width > 512 else 2**21 if unit == 1 else 2**22))
        and cdiv(rows, tile_rows) < 2**16
      thread_bits: log2(warps * 32)
      item_bits: min(log2(next_power_of_2(len(inputs))), log2(most_items))
      column_bits: min(row_bits, thread_bits - item_bits)
      thread_rows: 1 << (thread_bits - item_bits - column_bits)
      downwards: row_bits < column_bits + log2(unroll)
      tile_rows: thread_rows * unroll if downwards else thread_rows
      tile_bytes: (unit if downwards else unit * unroll) << column_bits
    launch:
      kernel: equal_sizes.tl:equal_sizes
      list: inputs
      chunk: &tables [4, 64, 1024]
      grid: ["cdiv(count, 1 << item_bits)", "cdiv(widest, tile_bytes)", "cdiv(rows, tile_rows)"]
      num_warps: warps
      args:
        rows: {value: rows, dtype: i32}
        unit: {value: unit, dtype: i32}
        item_bits: {value: item_bits, dtype: i32}
        column_bits: {value: column_bits, dtype: i32}
        tile_rows: {value: tile_rows, dtype: i32}
        tile_bytes: {value: tile_bytes, dtype: i32}
        row_step: {value: thread_rows if downwards else 0, dtype: i32}
        byte_step: {value: 0 if downwards else unit << column_bits, dtype: i32}
        sources: &sources {column: address(item)}
        pitches: &pitches {column: pitch}
        starts: {prefix: width, dtype: i32}
    sweep: {warps: [8 if unroll == 2 else 4, 4 if unroll == 2 else 8], most_items: [4, 1, 2]}

  # A tile has at least 16 rows, so that each input's part of it is whole slots.
  - name: interleave
    when: >-
      unit < 16 and 0 < total_width <= widest_group and len(inputs) <= largest_group
      and contiguous_inputs and contiguous(output) and address(output) % 16 == 0
    define: {widest_group: tile_bytes // 16, tile_bits: log2(tile_bytes // total_width)}
    launch:
      kernel: interleave.tl:interleave
      list: inputs
      chunk: largest_group
      grid: cdiv(rows, 1 << tile_bits)
      num_warps: warps
      args:
        sources: *sources
        offsets: &offsets {chunk_prefix: width, dtype: i32}
    sweep: {warps: [4, 8], tile_bytes: [8192, 16384]}

  - name: interleave_groups
    when: >-
      unit < 16 and rows >= 16 and 0 < widest <= widest_group // 4 and widest * len(inputs) <= 6 * total_width
      and rows * len(inputs) < 2**34 and contiguous_inputs and in_rows
    define:
      widest_group: tile_bytes // 16
      group_size: min(widest_group // widest, largest_group, len(inputs))
      groups: cdiv(count, group_size)
      tile_bits: log2(tile_bytes // (group_size * widest))
    launch:
      kernel: interleave.tl:interleave_groups
      list: inputs
      chunk: [64, 1024]
      grid: groups * cdiv(rows, 1 << tile_bits)
      num_warps: warps
      args: {sources: *sources, offsets: *offsets, starts: &starts {prefix: width}}
    sweep: {warps: [4, 8], tile_bytes: [8192, 16384]}

  - name: short_rows
    when: >-
      rows > 1 and total_width < len(inputs) * (2048 if rows * total_width < 2**25 else 16384)
      and total_width < 2**30 and rows * (total_width // 16 + 2) < 2**31 and in_rows
    launch:
      kernel: short_rows.tl:short_rows
      list: inputs
      chunk: *tables
      grid: cdiv(rows * cdiv(sum(width for item in chunk(inputs)) + 16 - unit, 16), warps * 32 * unroll)
      when: any(numel(item) for item in chunk(inputs))
      num_warps: warps
      args: {sources: *sources, pitches: *pitches, starts: *starts, offsets: *offsets}
    sweep: {warps: [8, 4], unroll: [2, 4]}

  - name: long_rows
    when: widest * len(inputs) <= total_width + total_width // 8 and widest_slots < 2**31 and in_rows
    define: &tiles {tiles: "cdiv(slots, warps * 32 * unroll)"}
    launch:
      kernel: input_major.tl:long_rows
      list: inputs
      chunk: *tables
      grid: ["cdiv(widest_slots, warps * 32 * unroll)", count]
      num_warps: warps
      args: &tiled
        sources: *sources
        pitches: *pitches
        starts: *starts
        first_tiles: {chunk_prefix: tiles, dtype: i32}
    sweep: {warps: [4, 8], unroll: [1, 2]}

  - name: unequal
    when: widest_slots < 2**31 and in_rows
    define: *tiles
    launch:
      kernel: input_major.tl:unequal
      list: inputs
      chunk: *tables
      grid: sum(tiles for item in chunk(inputs))
      num_warps: warps
      args: *tiled
    sweep: {warps: [4, 8], unroll: [1, 2]}

  - name: strided
    when: widest * rows < 2**31 * element_bytes
    define:
      output_run: >-
        element_bytes if stride(output, -1) != 1 else min(gcd(address(output)
        | (stride(output, d) if d < axes - 1 else 0) * element_bytes, 16) for d in range(axes))
      run_bytes: min(input_run, output_run)
      run_length: run_bytes // element_bytes
      tiles: cdiv(numel(item), run_length * warps * 32 * unroll)
    launch:
      kernel: strided.tl:strided
      list: inputs
      chunk: [4, 128]
      grid: sum(tiles for item in chunk(inputs))
      num_warps: warps
      args:
        <<: &layouts
          sources: *sources
          places: {prefix: "size(item, along) if rank(item) == axes else 0"}
          counts: {column: numel(item)}
          sizes: {column: "[size(item, d - 8) if d + rank(item) >= 8 else 1 for d in range(8)]"}
          strides: {column: "[stride(item, d - 8) if d + rank(item) >= 8 else 0 for d in range(8)]"}
          target_strides: {column: "[stride(output, d - 8) if d + axes >= 8 else 0 for d in range(8)]"}
        first_tiles: {chunk_prefix: tiles, dtype: i32}
    sweep: {warps: [8, 4], unroll: [4, 2]}

reference:
  launch:
    kernel: strided.tl:reference
    list: inputs
    chunk: 16
    grid: ["min(cdiv(max(numel(item) for item in chunk(inputs)), 256), 8 * multiprocessors)", count]
    args: {<<: *layouts, BLOCK: 256}

compare: bits

examples:
  cases:
    two_small: {timed: true, inputs: {axis: 0, inputs: {dtype: bf16, shapes: [[1, 4096], [15, 4096]]}}}
    ragged_32: {timed: true, inputs: {axis: 1, inputs: {dtype: bf16, count: 32, shape: [64, 8 * (1 + item % 13)]}}}
    ragged_512: {timed: true, inputs: {axis: 1, inputs: {dtype: bf16, count: 512, shape: [8, 1 + item % 61]}}}
    heads: {timed: true, inputs: {axis: 2, inputs: {dtype: bf16, shapes: [[8192, 128, 128], [8192, 128, 64]]}}}
    odd_widths:
      timed: true
      inputs: {axis: 1, inputs: {dtype: bf16, shapes: [[16384, 4097], [16384, 1023], [16384, 3]]}}
    columns:
      timed: true
      inputs: {axis: 1, inputs: {dtype: bf16, shapes: [[2**23, 1], [2**23, 2], [2**23, 3], [2**23, 5]]}}
    one_large: {timed: true, inputs: {axis: 0, inputs: {dtype: bf16, count: 32, shape: [2**26 if item == 0 else 1024]}}}
    few_columns: {inputs: {axis: -1, inputs: {dtype: u8, bits: random, count: 5, shape: [1001, item * 3 % 7]}}}
    odd_offsets: {inputs: {axis: 1, inputs: {dtype: f16, bits: random, count: 3, shape: [5, 300 + item], offset: 1}}}
    aligned: {inputs: {axis: -2, inputs: {dtype: f32, bits: random, count: 7, shape: [3, 2, 2 + item % 2, 12]}}}
    many: {inputs: {axis: 1, inputs: {dtype: i64, bits: random, count: 1100, shape: [2, item % 3]}}}
    narrow_many: {inputs: {axis: 1, inputs: {dtype: bf16, bits: random, count: 70, shape: [40, 1 + item % 9]}}}
    transposed: {inputs: {axis: 0, inputs: {dtype: f32, bits: random, count: 3, shape: [9, 7], strides: [1, 9]}}}
