// Makes random tile programs over wrapping 32-bit integers, so that any order of combining gives the same bits.
#include "program.h"

enum { MOST_BITS = 12, STEPS = 14 };

// Every tile has three axes here; `rank` says how many of the last ones the program sees.
typedef struct {
  int number, rank, sizes[3];
  uint32_t *data;
  bool stored; // It reaches the result even if nothing uses it.
} Tile;

typedef struct {
  Arena *arena;
  Random random;
  const int8_t *input;
  Sample program;
  VECTOR(Tile) tiles;
} Maker;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `at` is a declarator
#define EACH(tile, at) for (int at[4] = {0}; (at)[3] < count_of(tile); (at)[3]++, locate(tile, at))

static int count_of(Tile tile) {
  return tile.sizes[0] * tile.sizes[1] * tile.sizes[2];
}
static void locate(Tile tile, int at[4]) {
  at[0] = at[3] / tile.sizes[2] / tile.sizes[1];
  at[1] = at[3] / tile.sizes[2] % tile.sizes[1];
  at[2] = at[3] % tile.sizes[2];
}
static uint32_t *element(Tile tile, const int *at) {
  return &tile.data[(at[0] % tile.sizes[0] * tile.sizes[1] + at[1] % tile.sizes[1]) * tile.sizes[2] +
                    at[2] % tile.sizes[2]];
}
static int below(Maker *maker, int end) {
  return (int)random_between(&maker->random, 0, end - 1);
}
static int random_axis(Maker *maker, Tile tile) {
  return 2 - below(maker, tile.rank);
}
static int seen_axis(Tile tile, int axis) {
  return axis - (3 - tile.rank);
}

// Mostly a recent one, so that steps chain.
static Tile pick(Maker *maker) {
  int count = (int)maker->tiles.count;
  return maker->tiles.items[count - 1 - below(maker, below(maker, 3) && count > 2 ? 2 : count)];
}

static Tile add_tile(Maker *maker, Tile shape) {
  shape.number = (int)maker->tiles.count;
  shape.stored = false;
  shape.data = NEW_ARRAY(maker->arena, uint32_t, count_of(shape));
  PUSH(maker->arena, maker->tiles, shape);
  text_format(&maker->program.text, "    t%d = ", shape.number);
  return shape;
}

static Tile random_shape(Maker *maker, int bits) {
  Tile shape = {.rank = 1 + below(maker, 3), .sizes = {1, 1, 1}};
  for (int axis = random_axis(maker, shape); bits > 0; bits--) {
    if (!below(maker, 3)) axis = random_axis(maker, shape);
    shape.sizes[axis] *= 2;
  }
  return shape;
}

static const char *shape_text(Maker *maker, Tile tile) {
  Text text = {maker->arena};
  for (int axis = 3 - tile.rank; axis < 3; axis++)
    text_format(&text, "%d, ", tile.sizes[axis]);
  return text.data;
}

// The sum over axes of each position times its stride.
static const char *offsets_text(Maker *maker, Tile tile, const int *strides) {
  static const char *const INDICES[][3] = {
      {"", "", ":"}, {"", ":, None", "None, :"}, {":, None, None", "None, :, None", "None, None, :"}};
  Text text = {maker->arena};
  for (int axis = 3 - tile.rank; axis < 3; axis++)
    text_format(&text, "%stl.arange(0, %d)[%s] * %d", text.size ? " + " : "(", tile.sizes[axis],
                INDICES[tile.rank - 1][axis], strides[axis]);
  text_append(&text, ")");
  return text.data;
}

// Dense, with the axes in any order.
static void random_strides(Maker *maker, Tile tile, int *strides) {
  int first = below(maker, 2) ? 2 : random_axis(maker, tile);
  int turn = 1 + below(maker, 2);
  for (int i = 0, stride = 1; i < 3; stride *= tile.sizes[(first + i++ * turn) % 3])
    strides[(first + i * turn) % 3] = stride;
}

static int offset_of(const int *at, const int *strides) {
  return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
}

static void load_shape(Maker *maker, Tile shape) {
  Tile tile = add_tile(maker, shape);
  int strides[3];
  int start = below(maker, 64) * (below(maker, 4) ? 16 : 1);
  int end = below(maker, 2) ? INPUT_SIZE : below(maker, count_of(tile) + 1) & -(1 << below(maker, 5));
  random_strides(maker, tile, strides);
  const char *offsets = offsets_text(maker, tile, strides);
  text_format(&maker->program.text, "tl.load(%s + %d + %s, mask=%s < %d, other=7).to(tl.int32)\n",
              below(maker, 2) ? "source" : "bytes", start, offsets, offsets, end);
  EACH(tile, at) * element(tile, at) =
      offset_of(at, strides) < end ? (uint32_t)(int32_t)maker->input[start + offset_of(at, strides)] : 7;
}

static void load(Maker *maker) {
  load_shape(maker, random_shape(maker, below(maker, 9) + __builtin_ctz(maker->program.warps)));
}

static bool broadcasts_to(Tile small, Tile large) {
  for (int axis = 0; axis < 3; axis++)
    if (small.sizes[axis] != 1 && small.sizes[axis] != large.sizes[axis]) return false;
  return small.rank <= large.rank;
}

// Some tile that broadcasts to this one; a new load if the search finds none.
static Tile partner_of(Maker *maker, Tile tile) {
  for (int attempt = 0; attempt < 6; attempt++) {
    Tile other = maker->tiles.items[below(maker, (int)maker->tiles.count)];
    if (other.number != tile.number && broadcasts_to(other, tile)) return other;
  }
  if (below(maker, 2)) tile.sizes[random_axis(maker, tile)] = 1;
  load_shape(maker, tile);
  return maker->tiles.items[maker->tiles.count - 1];
}

static void arithmetic(Maker *maker) {
  static const char *const FORMS[] = {"a * 3 + b", "a ^ (b >> 2)", "tl.where(a < b, a, b - 1)",
                                      "a // (b % 7 + 9) + a % 5"};
  Tile first = pick(maker);
  Tile second = partner_of(maker, first);
  Tile tile = add_tile(maker, first);
  int form = below(maker, COUNT_OF(FORMS));
  text_format(&maker->program.text, "(lambda a, b: %s)(t%d, t%d)\n", FORMS[form], first.number, second.number);
  EACH(tile, at) {
    int32_t a = (int32_t)*element(first, at);
    int32_t b = (int32_t)*element(second, at);
    const uint32_t results[] = {a * 3U + b, a ^ (b >> 2), a < b ? (uint32_t)a : b - 1U, a / (b % 7 + 9) + a % 5};
    *element(tile, at) = results[form];
  }
}

static void reshape(Maker *maker) {
  Tile source = pick(maker);
  Tile tile = add_tile(maker, random_shape(maker, __builtin_ctz(count_of(source))));
  text_format(&maker->program.text, "tl.reshape(t%d, (%s))\n", source.number, shape_text(maker, tile));
  memcpy(tile.data, source.data, count_of(tile) * sizeof(uint32_t));
}

static void transpose(Maker *maker) {
  Tile source = pick(maker);
  Tile shape = source;
  int order[3] = {0, 1, 2};
  for (int swaps = 0; swaps < 3; swaps++) {
    int first = random_axis(maker, source);
    int second = random_axis(maker, source);
    int held = order[first];
    order[first] = order[second];
    order[second] = held;
  }
  for (int axis = 0; axis < 3; axis++)
    shape.sizes[axis] = source.sizes[order[axis]];
  Tile tile = add_tile(maker, shape);
  text_format(&maker->program.text, "tl.permute(t%d", source.number);
  for (int axis = 3 - tile.rank; axis < 3; axis++)
    text_format(&maker->program.text, ", %d", seen_axis(tile, order[axis]));
  text_append(&maker->program.text, ")\n");
  EACH(tile, at) {
    int from[3] = {0};
    for (int axis = 0; axis < 3; axis++)
      from[order[axis]] = at[axis];
    *element(tile, at) = *element(source, from);
  }
}

static void reduce(Maker *maker) {
  static const char *const FORMS[] = {"tl.sum(t%d, %d, keep_dims=True)", "tl.max(t%d, %d, keep_dims=True)",
                                      "tl.argmin(t%d, %d, keep_dims=True)",
                                      "tl.sum(t%d.to(tl.int64), %d, keep_dims=True).to(tl.int32)",
                                      "tl.sum(t%d.to(tl.int8).to(tl.float32), %d, keep_dims=True).to(tl.int32)"};
  Tile source = pick(maker);
  Tile shape = source;
  int axis = random_axis(maker, source);
  int form = below(maker, COUNT_OF(FORMS));
  shape.sizes[axis] = 1;
  Tile tile = add_tile(maker, shape);
  text_format(&maker->program.text, FORMS[form], source.number, seen_axis(source, axis));
  text_append(&maker->program.text, "\n");
  EACH(tile, at) {
    int from[3] = {at[0], at[1], at[2]};
    uint32_t sum = 0, byte_sum = 0, least_at = 0;
    int32_t most = INT32_MIN, least = INT32_MAX;
    for (; from[axis] < source.sizes[axis]; from[axis]++) {
      int32_t value = (int32_t)*element(source, from);
      sum += value;
      byte_sum += (value & 127) - (value & 128);
      if (value > most) most = value;
      if (value < least) {
        least = value;
        least_at = from[axis];
      }
    }
    *element(tile, at) = (uint32_t[]){sum, most, least_at, sum, byte_sum}[form];
  }
}

// The second form composes maps x -> a x + b, which do not commute.
static void scan(Maker *maker) {
  Tile source = pick(maker);
  Tile tile = add_tile(maker, source);
  int axis = random_axis(maker, source);
  int reverse = below(maker, 2);
  int affine = below(maker, 2);
  int size = source.sizes[axis];
  if (!affine)
    text_format(&maker->program.text, "tl.cumsum(t%d, %d, %d)\n", source.number, seen_axis(source, axis), reverse);
  else
    text_format(&maker->program.text,
                "tl.associative_scan((t%d | 1, t%d), %d, lambda a, b, c, d: (a * c, b * c + d), %d)[1]\n",
                source.number, source.number, seen_axis(source, axis), reverse);
  EACH(tile, at) {
    if (at[axis]) continue;
    int from[3] = {at[0], at[1], at[2]};
    uint32_t total = 0;
    for (int step = 0; step < size; step++) {
      from[axis] = reverse ? size - 1 - step : step;
      *element(tile, from) = total = total * (affine ? *element(source, from) | 1 : 1) + *element(source, from);
    }
  }
}

static void gather(Maker *maker) {
  Tile source = pick(maker);
  Tile indices = partner_of(maker, source);
  Tile tile = add_tile(maker, source);
  int axis = random_axis(maker, source);
  text_format(&maker->program.text, "tl.gather(t%d, (t%d + t%d) & %d, %d)\n", source.number, source.number,
              indices.number, source.sizes[axis] - 1, seen_axis(source, axis));
  EACH(tile, at) {
    int from[3] = {at[0], at[1], at[2]};
    from[axis] = (int)((*element(source, at) + *element(indices, at)) % source.sizes[axis]);
    *element(tile, at) = *element(source, from);
  }
}

static void load_indirectly(Maker *maker) {
  Tile source = pick(maker);
  Tile tile = add_tile(maker, source);
  text_format(&maker->program.text, "tl.load(source + (t%d & %d))\n", source.number, INPUT_SIZE - 1);
  EACH(tile, at) * element(tile, at) = (uint32_t)(int32_t)maker->input[*element(source, at) % INPUT_SIZE];
}

// Index arithmetic as text, with its values over some tile.
typedef struct {
  const char *text;
  int32_t *values;
} Index;

// A range along some axis, a constant, or a multiple of one that is known only at run time.
static Index random_leaf(Maker *maker, Tile tile) {
  Index leaf = {.values = NEW_ARRAY(maker->arena, int32_t, count_of(tile))};
  int kind = below(maker, 4);
  int number = (1 + below(maker, 6)) << below(maker, 7);
  int strides[3] = {0};
  int place = below(maker, INPUT_SIZE);
  strides[kind ? random_axis(maker, tile) : 2] = kind < 2;
  if (kind < 2) {
    leaf.text = offsets_text(maker, tile, strides);
  } else if (kind == 2) {
    leaf.text = arena_format(maker->arena, "tl.to_tensor(%d)", number);
  } else {
    leaf.text = arena_format(maker->arena, "((tl.load(source + %d) & 7) * %d)", place, number);
    number *= maker->input[place] & 7;
  }
  EACH(tile, at)
  leaf.values[at[3]] = kind < 2 ? offset_of(at, strides) : number;
  return leaf;
}

static Index random_index(Maker *maker, Tile tile, int depth) {
  static const char *const FORMS[] = {"(%s + %s)",
                                      "(%s + %s)",
                                      "(%s + %s)",
                                      "(%s - %s)",
                                      "(%s * (%s & 12))",
                                      "(%s // (%s + 8 & 248 | 256))",
                                      "(%s %% ((%s & 120) + 4))",
                                      "(%s & %s)",
                                      "(%s | %s)",
                                      "(%s ^ %s)",
                                      "((%s >> 2) + (%s << 1))",
                                      "tl.minimum(%s, %s)",
                                      "(lambda a, b: tl.where(a < b, a, b + a))(%s, %s)",
                                      "((%s & 29) + (%s & -8))",
                                      "(%s.to(tl.int64) // 4 + %s).to(tl.int32)"};
  if (!depth || !below(maker, 4)) return random_leaf(maker, tile);
  Index left = random_index(maker, tile, depth - 1);
  Index right = random_index(maker, tile, depth - 1);
  int form = below(maker, COUNT_OF(FORMS));
  for (int i = 0; i < count_of(tile); i++) {
    int32_t a = left.values[i], b = right.values[i];
    left.values[i] = (int32_t[]){a + b,
                                 a + b,
                                 a + b,
                                 a - b,
                                 a * (b & 12),
                                 a / (((b + 8) & 248) | 256),
                                 a % ((b & 120) + 4),
                                 a & b,
                                 a | b,
                                 a ^ b,
                                 (a >> 2) + b * 2,
                                 a < b ? a : b,
                                 a < b ? a : b + a,
                                 (a & 29) + (b & -8),
                                 a / 4 + b}[form];
  }
  return (Index){arena_format(maker->arena, FORMS[form], left.text, right.text), left.values};
}

// Whatever the compiler concludes about these addresses and this mask must be true.
static void load_computed(Maker *maker) {
  static const char *const COMPARISONS[] = {"<", "<=", ">", ">=", "!="};
  Tile tile = add_tile(maker, random_shape(maker, 7 + __builtin_ctz(maker->program.warps)));
  Index offsets = random_index(maker, tile, 2);
  Index left = random_index(maker, tile, 1);
  Index right = random_leaf(maker, tile);
  int comparison = below(maker, COUNT_OF(COMPARISONS));
  text_format(&maker->program.text, "tl.load(source + (%s & %d).broadcast_to(%s), mask=%s %s %s)\n", offsets.text,
              INPUT_SIZE - 1, shape_text(maker, tile), left.text, COMPARISONS[comparison], right.text);
  for (int i = 0; i < count_of(tile); i++) {
    int32_t a = left.values[i], b = right.values[i];
    if ((bool[]){a<b, a <= b, a> b, a >= b, a != b}[comparison])
      tile.data[i] = (uint32_t)(int32_t)maker->input[offsets.values[i] & (INPUT_SIZE - 1)];
  }
  tile.stored = true;
  maker->tiles.items[tile.number] = tile;
}

static void histogram(Maker *maker) {
  Tile source = pick(maker);
  Tile tile = add_tile(maker, (Tile){.rank = 1, .sizes = {1, 1, 1 << below(maker, 9)}});
  text_format(&maker->program.text, "tl.histogram(tl.ravel(t%d), %d)\n", source.number, tile.sizes[2]);
  for (int i = 0; i < count_of(source); i++)
    if (source.data[i] < (uint32_t)tile.sizes[2]) tile.data[source.data[i]]++;
}

// A loop that carries a tile, with a reduction and a branch inside.
static void loop(Maker *maker) {
  Tile source = pick(maker);
  Tile other = partner_of(maker, source);
  Tile tile = add_tile(maker, source);
  int turns = below(maker, 4);
  text_format(&maker->program.text,
              "t%d\n    for turn in range(%d + tl.program_id(0)):\n        if tl.sum(t%d) & 1:\n"
              "            t%d += t%d\n            continue\n        t%d = t%d * 5 + turn\n",
              source.number, turns, tile.number, tile.number, other.number, tile.number, tile.number);
  memcpy(tile.data, source.data, count_of(tile) * sizeof(uint32_t));
  for (int turn = 0; turn < turns; turn++) {
    uint32_t sum = 0;
    EACH(tile, at) sum += *element(tile, at);
    EACH(tile, at) * element(tile, at) =
        sum & 1 ? *element(tile, at) + *element(other, at) : *element(tile, at) * 5 + turn;
  }
}

// Each thread reverses its row and adds its own number.
static void through_threads(Maker *maker) {
  Tile source = pick(maker);
  int threads = 32 * maker->program.warps;
  int row = count_of(source) / threads;
  if (!row) return;
  Tile tile = add_tile(maker, (Tile){.rank = 2, .sizes = {1, threads, row}});
  text_format(&maker->program.text, "reversed_row(tl.reshape(t%d, %d, %d))\n", source.number, threads, row);
  EACH(tile, at) * element(tile, at) = source.data[at[1] * row + row - 1 - at[2]] + at[1];
}

static void store(Maker *maker, Tile tile) {
  Sample *program = &maker->program;
  int strides[3], start = (int)program->expected.count;
  random_strides(maker, tile, strides);
  text_format(&program->text, "    tl.store(result + %d + %s, t%d)\n", start, offsets_text(maker, tile, strides),
              tile.number);
  for (int i = 0; i < count_of(tile); i++)
    PUSH(maker->arena, program->expected, 0);
  EACH(tile, at) program->expected.items[start + offset_of(at, strides)] = (int32_t)*element(tile, at);
}

Sample random_program(Arena *arena, uint64_t seed, const int8_t input[INPUT_SIZE]) {
  static void (*const STEP_KINDS[])(Maker *) = {
      load, arithmetic, arithmetic,      arithmetic,    reshape,       transpose, transpose, reduce,         reduce,
      scan, gather,     load_indirectly, load_computed, load_computed, histogram, loop,      through_threads};
  Maker maker = {arena, {seed}, input, {{arena}}};
  maker.program.warps = 1 << below(&maker, 5);
  text_append(&maker.program.text, "import triton\nimport triton.language as tl\nimport tilecast.language as tc\n\n"
                                   "@tc.thread\ndef reversed_row(row):\n    return row[::-1] + "
                                   "tc.thread_id()\n\n@triton.jit\ndef kernel(source, bytes, result):\n");
  // At most 16 elements a thread keep the compiler's work small.
  load_shape(&maker, random_shape(&maker, 6 + below(&maker, 4) + __builtin_ctz(maker.program.warps) * 3 / 4));
  while (maker.tiles.count < STEPS)
    STEP_KINDS[below(&maker, COUNT_OF(STEP_KINDS))](&maker);
  // Large tiles first, so that most stores are aligned.
  for (int bits = MOST_BITS; bits >= 0; bits--)
    FOR_EACH (tile, maker.tiles)
      if (count_of(*tile) == 1 << bits && (tile->stored || tile->number >= STEPS - 2 || !below(&maker, 3)))
        store(&maker, *tile);
  return maker.program;
}
