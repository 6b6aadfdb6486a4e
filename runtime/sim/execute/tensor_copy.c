// Copies through a tensor map. As with the other copies, the bytes move at once but stay held until their wait.
#include "sim/execute/copy.h"

#include <inttypes.h>
#include <stddef.h>

enum { CHUNK = TENSOR_MAP_GRAIN, LINE = TENSOR_MAP_WIDEST_PANEL };
#define MAP_MAGIC UINT64_C(0x70616d2d6d69735f)

// The driver's encoding is opaque, so the simulator has its own.
typedef struct {
  uint64_t magic;
  TensorMap map;
  // Of a map that a kernel writes:
  bool is_written, is_acquired;
  uint8_t swizzle;
  uint8_t unit_steps; // A bit for each axis whose element stride is 1.
} EncodedMap;
_Static_assert(sizeof(EncodedMap) <= TENSOR_MAP_BYTES, "it takes the place of the driver's");

static bool is_power_of_2(uint32_t number) {
  return __builtin_popcount(number) == 1;
}

static bool is_valid(const TensorMap *map) {
  if (map->rank < 1 || map->rank > TENSOR_MAP_MAX_RANK || map->address % TENSOR_MAP_GRAIN) return false;
  for (uint32_t axis = 0; axis < map->rank; axis++) {
    if (!map->sizes[axis] || map->sizes[axis] > UINT64_C(1) << 32) return false;
    if (!map->panel[axis] || map->panel[axis] > TENSOR_MAP_MAX_BOX) return false;
    uint64_t stride = axis ? map->strides[axis - 1] : 0;
    if (stride % TENSOR_MAP_GRAIN || stride >> TENSOR_MAP_STRIDE_BITS) return false;
  }
  uint32_t row_bytes = tensor_map_row_bytes(map);
  return map->dtype.bits >= 8 && map->dtype.bits <= 64 && is_power_of_2(row_bytes) && row_bytes >= CHUNK &&
         row_bytes <= LINE;
}

bool sim_encode_tensor_map(const TensorMap *map, void *encoded) {
  memset(encoded, 0, TENSOR_MAP_BYTES);
  memcpy(encoded, &(EncodedMap){MAP_MAGIC, *map}, sizeof(EncodedMap));
  return is_valid(map);
}

// One lane's copy.
typedef struct {
  Warp *warp;
  int lane;
  TensorMap map;
  int64_t corner[TENSOR_MAP_MAX_RANK];
  uint32_t row_bytes, rows;
} Copy;

static TensorMap read_map(Warp *warp, int lane, uint64_t address) {
  uint64_t window = address >> 32 << 32;
  if (window == window_of(SPACE_SHARED) || window == window_of(SPACE_LOCAL))
    sim_fault(warp, lane, SIM_ILLEGAL, "a tensor map must lie among the parameters, or in constant or global memory");
  Place place = sim_locate(warp, lane, (Access){SPACE_GENERIC, address, TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT});
  EncodedMap encoded;
  memcpy(&encoded, place.host, sizeof encoded);
  if (encoded.magic != MAP_MAGIC || !is_valid(&encoded.map))
    sim_fault(warp, lane, SIM_ILLEGAL, "there is no tensor map at this address");
  if (!encoded.is_written) return encoded.map;
  if (!encoded.is_acquired)
    sim_fault(warp, lane, SIM_RACE, "a kernel wrote this tensor map, but no fence.proxy.tensormap has acquired it");
  bool is_dense = !(~encoded.unit_steps & ((1U << encoded.map.rank) - 1));
  if (!is_dense || (uint32_t)CHUNK << encoded.swizzle != tensor_map_row_bytes(&encoded.map))
    sim_fault(warp, lane, SIM_ILLEGAL, "a tensor map needs element strides of 1, and the swizzle of its box's row");
  return encoded.map;
}

// The map's address is at `slot`, and the coordinates follow it.
static Copy begin_copy(Warp *warp, const Op *op, int lane, int slot) {
  Copy copy = {warp, lane, read_map(warp, lane, address_at(warp, op, slot, lane)), .rows = 1};
  const TensorMap *map = &copy.map;
  if (map->rank != op->vector)
    sim_fault(warp, lane, SIM_ILLEGAL, "the tensor map has %u dimensions, but the copy has %d", map->rank, op->vector);
  copy.row_bytes = tensor_map_row_bytes(map);
  for (int axis = 0; axis < op->vector; axis++) {
    copy.corner[axis] = (int32_t)row(warp, op, slot + 2 + axis)[lane];
    if (axis) copy.rows *= map->panel[axis];
    if (copy.rows > TARGET_MAX_SHARED_BYTES)
      sim_fault(warp, lane, SIM_OUT_OF_BOUNDS, "the tensor map's box is larger than shared memory");
  }
  int64_t first_byte = copy.corner[0] * map->dtype.bits / 8;
  if (first_byte % TENSOR_MAP_GRAIN)
    sim_fault(warp, lane, SIM_MISALIGNED,
              "misaligned tensor copy: it starts at byte %" PRId64 " of a row, which is no multiple of 16", first_byte);
  return copy;
}

static Access shared_access(const Copy *copy, uint64_t address, bool writes) {
  return (Access){SPACE_SHARED, address, copy->rows * copy->row_bytes, LINE, writes, true};
}

// The part of a panel's row that lies inside the tensor.
typedef struct {
  Place place;
  uint32_t start, size; // In bytes. The size is 0 if no part does.
} Segment;

static Segment locate_row(const Copy *copy, uint32_t row_number, bool writes) {
  const TensorMap *map = &copy->map;
  uint64_t address = map->address;
  for (uint32_t axis = 1; axis < map->rank; axis++) {
    int64_t index = copy->corner[axis] + row_number % map->panel[axis];
    if (index < 0 || (uint64_t)index >= map->sizes[axis]) return (Segment){0};
    address += index * map->strides[axis - 1];
    row_number /= map->panel[axis];
  }
  int64_t first = copy->corner[0] > 0 ? copy->corner[0] : 0;
  int64_t end = copy->corner[0] + map->panel[0];
  if (end > (int64_t)map->sizes[0]) end = (int64_t)map->sizes[0];
  if (first >= end) return (Segment){0};
  uint32_t element = map->dtype.bits / 8;
  Access access = {SPACE_GLOBAL, address + first * element, (end - first) * element, TENSOR_MAP_GRAIN, writes};
  return (Segment){sim_locate(copy->warp, copy->lane, access), (first - copy->corner[0]) * element, access.size};
}

// Where a chunk lies in a panel that starts at the shared address `start`. The swizzle XORs the chunk's number in its
// row with that of its 128 bytes of shared memory. With rows of 64 bytes from address 0, byte 16 of row 5 lies at
// 5 * 64 + (16 ^ 32), since that row is in the third line.
static uint32_t swizzle(const Copy *copy, uint32_t start, uint32_t offset) {
  return offset ^ ((start + offset) / LINE * CHUNK & (copy->row_bytes - 1));
}

static const uint8_t *gather_panel(const Copy *copy, uint32_t start) {
  Machine *machine = copy->warp->machine;
  if (!machine->panel) machine->panel = sim_allocate(&machine->pool, machine->shared_end, 1);
  for (uint32_t number = 0; number < copy->rows; number++) {
    uint8_t bytes[LINE] = {0};
    Segment inside = locate_row(copy, number, false);
    if (inside.size) sim_read(copy->warp, copy->lane, inside.place, bytes + inside.start, inside.size);
    for (uint32_t at = 0; at < copy->row_bytes; at += CHUNK)
      memcpy(machine->panel + swizzle(copy, start, number * copy->row_bytes + at), bytes + at, CHUNK);
  }
  return machine->panel;
}

enum { TO_ONE_BLOCK, MULTICAST };

// The slots are the destination, the map, the coordinates, the mbarrier and the blocks of a multicast.
HANDLER(load_tensor) {
  int barrier_slot = 4 + op->vector;
  FOR_LANES(mask) {
    Copy copy = begin_copy(warp, op, lane, 2);
    Access to = shared_access(&copy, address_at(warp, op, 0, lane), true);
    const uint8_t *panel = gather_panel(&copy, sim_locate(warp, lane, to).offset);
    uint64_t barrier = address_at(warp, op, barrier_slot, lane);
    if (op->variant == MULTICAST)
      sim_multicast(warp, lane, to, panel, barrier, DELIVER_TENSOR, row(warp, op, barrier_slot + 2)[lane]);
    else
      sim_deliver(warp, lane, to, panel, barrier, DELIVER_TENSOR);
  }
}

// The type in which a reduction combines the map's elements, or none if the hardware has no such reduction.
static Type reduction_type(tilecast_dtype dtype, Combine combine) {
  bool adds = combine == COMBINE_ADD;
  bool compares = combine == COMBINE_MIN || combine == COMBINE_MAX;
  bool counts = combine == COMBINE_INC || combine == COMBINE_DEC;
  if (dtype.code == TILECAST_UINT && dtype.bits == 32) return TYPE_U32;
  if (counts) return TYPE_NONE;
  if (dtype.code == TILECAST_UINT && dtype.bits == 64) return TYPE_U64;
  if (dtype.code == TILECAST_INT && dtype.bits == 32) return TYPE_S32;
  if (dtype.code == TILECAST_INT && dtype.bits == 64 && compares) return TYPE_S64;
  if (dtype.code == TILECAST_FLOAT && dtype.bits == 32 && adds) return TYPE_F32;
  if (!adds && !compares) return TYPE_NONE;
  if (dtype.code == TILECAST_FLOAT && dtype.bits == 16) return TYPE_F16;
  return dtype.code == TILECAST_BFLOAT ? TYPE_BF16 : TYPE_NONE;
}

static void scatter_panel(const Copy *copy, const Op *op, Place from) {
  Op typed = *op;
  typed.types[0] = reduction_type(copy->map.dtype, op->combine);
  if (op->combine && !typed.types[0])
    sim_fault(copy->warp, copy->lane, SIM_ILLEGAL, "the copy engine has no such reduction for the tensor map's dtype");
  for (uint32_t number = 0; number < copy->rows; number++) {
    Segment inside = locate_row(copy, number, true);
    if (!inside.size) continue;
    if (inside.size % CHUNK)
      sim_fault(copy->warp, copy->lane, SIM_OUT_OF_BOUNDS,
                "a tensor store writes whole 16 bytes, so this one would go %u bytes past the end of a row",
                CHUNK - inside.size % CHUNK);
    uint8_t bytes[LINE];
    for (uint32_t at = 0; at < copy->row_bytes; at += CHUNK)
      memcpy(bytes + at, from.host + swizzle(copy, from.offset, number * copy->row_bytes + at), CHUNK);
    sim_bulk_write(copy->warp, &typed, copy->lane, inside.place, bytes, inside.size);
  }
}

// The slots are the map, the coordinates and the source.
HANDLER(store_tensor) {
  FOR_LANES(mask) {
    Copy copy = begin_copy(warp, op, lane, 0);
    for (int axis = 0; axis < op->vector; axis++)
      if (copy.corner[axis] < 0)
        sim_fault(warp, lane, SIM_ILLEGAL, "a tensor store cannot start at the negative coordinate %" PRId64,
                  copy.corner[axis]);
    Access source = shared_access(&copy, address_at(warp, op, 2 + op->vector, lane), false);
    Place from = sim_locate_own(warp, lane, source);
    sim_read_source(warp, lane, from, source.size, stamp_in_flight(warp, lane));
    sim_hold(warp, QUEUE_BULK, lane, from.offset, source.size);
    scatter_panel(&copy, op, from);
  }
}

HANDLER(prefetch_tensor) {
  FOR_LANES(mask) begin_copy(warp, op, lane, 0);
}

HANDLER(prefetch_map) {}

typedef enum { ADDRESS, RANK, PANEL, SIZE, STRIDE, STEP, TYPE, SWIZZLE, MUST_BE_ZERO } Field;

// Says whether the simulator knows the value.
static bool set_field(EncodedMap *encoded, Field field, uint32_t axis, uint64_t value) {
  static const tilecast_dtype TYPES[] = {{TILECAST_UINT, 8, 1},   {TILECAST_UINT, 16, 1},  {TILECAST_UINT, 32, 1},
                                         {TILECAST_INT, 32, 1},   {TILECAST_UINT, 64, 1},  {TILECAST_INT, 64, 1},
                                         {TILECAST_FLOAT, 16, 1}, {TILECAST_FLOAT, 32, 1}, {TILECAST_FLOAT, 32, 1},
                                         {TILECAST_FLOAT, 64, 1}, {TILECAST_BFLOAT, 16, 1}};
  enum { WIDEST_SWIZZLE = 3 };
  TensorMap *map = &encoded->map;
  if (axis >= TENSOR_MAP_MAX_RANK - (field == STRIDE)) return false;
  if ((field == TYPE && value >= COUNT_OF(TYPES)) || (field == SWIZZLE && value > WIDEST_SWIZZLE)) return false;
  switch (field) {
  case ADDRESS: map->address = value; return true;
  case RANK: map->rank = (uint32_t)value + 1; return true;
  case PANEL: map->panel[axis] = (uint32_t)value; return true;
  case SIZE: map->sizes[axis] = value; return true;
  case STRIDE: map->strides[axis] = value; return true;
  case STEP: encoded->unit_steps |= 1U << axis; return value == 1;
  case TYPE: map->dtype = TYPES[value]; return true;
  case SWIZZLE: encoded->swizzle = (uint8_t)value; return true;
  default: return value == 0;
  }
}

// The slots are the map, the axis if the field has one, and the value.
HANDLER(replace_field) {
  bool has_axis = op->given == 3;
  FOR_LANES(mask) {
    Access access = {SPACE_SHARED, address_at(warp, op, 0, lane), TENSOR_MAP_BYTES, TENSOR_MAP_BYTES, true};
    Place place = sim_locate_own(warp, lane, access);
    EncodedMap encoded;
    sim_read(warp, lane, place, &encoded, sizeof encoded);
    const uint32_t *values = row(warp, op, 2 + has_axis);
    uint64_t value = op->types[0] == TYPE_B64 ? wide(values, lane) : values[lane];
    if (!set_field(&encoded, op->variant, has_axis ? op->operands[2] : 0, value))
      sim_fault(warp, lane, SIM_ILLEGAL, "this field of a tensor map cannot be %" PRIu64, value);
    encoded.magic = MAP_MAGIC;
    encoded.is_written = true;
    sim_write(warp, lane, place, &encoded, sizeof encoded);
  }
}

HANDLER(publish_map) {
  int lane = first_lane(mask);
  Access from = {SPACE_SHARED, address_at(warp, op, 2, lane), TENSOR_MAP_BYTES, TENSOR_MAP_BYTES};
  Access to = {SPACE_GLOBAL, address_at(warp, op, 0, lane), TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT, true};
  EncodedMap encoded;
  sim_read(warp, lane, sim_locate_own(warp, lane, from), &encoded, sizeof encoded);
  encoded.is_acquired = false;
  sim_write(warp, lane, sim_locate(warp, lane, to), &encoded, sizeof encoded);
}

HANDLER(acquire_map) {
  FOR_LANES(mask) {
    Access access = {SPACE_GENERIC, address_at(warp, op, 0, lane), TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT};
    uint8_t *is_acquired = sim_locate(warp, lane, access).host + offsetof(EncodedMap, is_acquired);
    *is_acquired = true;
  }
}

#define REPLACE "tensormap.replace.tile.shared::cta.b1024."
#define TENSOR ".tensor.$rank.global.tile?.L2::cache_hint?"

const Instruction sim_tensor_copy_instructions[] = {
    {"cp.async.bulk.$shared" TENSOR COMPLETES, "aaga?l", load_tensor, .variant = TO_ONE_BLOCK},
    {"cp.async.bulk.shared::cluster.multicast::cluster" TENSOR COMPLETES, "aagah?l", load_tensor, .variant = MULTICAST},
    {"cp.async.bulk.shared::cta.bulk_group" TENSOR, "aga?l", store_tensor},
    {"cp.reduce.async.bulk.shared::cta.bulk_group.$logic|add|min|max|inc|dec" TENSOR, "aga?l", store_tensor},
    {"cp.async.bulk.prefetch.L2" TENSOR, "ag?l", prefetch_tensor},
    {"prefetch.const|param?.tensormap", "a", prefetch_map},
    {REPLACE "global_address.b64", "al", replace_field, .variant = ADDRESS},
    {REPLACE "rank.b32", "ai", replace_field, .variant = RANK},
    {REPLACE "box_dim.b32", "ani", replace_field, .variant = PANEL},
    {REPLACE "global_dim.b32", "ani", replace_field, .variant = SIZE},
    {REPLACE "global_stride.b64", "anl", replace_field, .variant = STRIDE},
    {REPLACE "element_stride.b32", "ani", replace_field, .variant = STEP},
    {REPLACE "elemtype.b32", "ai", replace_field, .variant = TYPE},
    {REPLACE "swizzle_mode.b32", "ai", replace_field, .variant = SWIZZLE},
    {REPLACE "interleave_layout|fill_mode.b32", "ai", replace_field, .variant = MUST_BE_ZERO},
    {"tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.$scope.sync.aligned", "aan", publish_map,
     FLOW_WARP},
    {"fence.proxy.tensormap::generic.acquire.$scope", "an", acquire_map},
    {0},
};
