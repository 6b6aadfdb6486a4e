// Orders an entry's basic blocks so that diverged lanes meet again.
//
// A warp runs its lanes of lowest rank first. The text's own order will not do, since compilers move cold blocks and
// loop exits about. In reverse post-order a join comes after its arms; each loop's body is then moved ahead of
// whatever follows the loop.
#include "sim/ptx/reader.h"

#include <string.h>

// Beyond this much work the remaining loops keep their order, which costs speed only.
enum { MAX_STEPS = 1 << 24 };

typedef struct {
  uint32_t from, next; // `next` is 1 + the index of another edge into the same block, or 0.
} Edge;

typedef struct {
  uint32_t first, last; // Ops.
  uint32_t rank, followed, edges, loop;
  bool visited;
} BasicBlock;

typedef struct {
  Pool *pool;
  const SimEntry *entry;
  BasicBlock *blocks;
  uint32_t *block_of, *order, *stack;
  uint32_t count, start; // Reachable blocks are order[start..count).
  VECTOR(Edge) edges;
} Graph;

static void find_blocks(Graph *graph) {
  const Op *ops = graph->entry->ops;
  for (uint32_t i = 0; i < graph->entry->op_count; i++) {
    if (!i || ops[i].joins || ops[i - 1].flow >= FLOW_BRANCH) graph->blocks[graph->count++].first = i;
    graph->blocks[graph->count - 1].last = i;
    graph->block_of[i] = graph->count - 1;
  }
}

static bool next_successor(const Graph *graph, BasicBlock *block, uint32_t *successor) {
  const Op *op = &graph->entry->ops[block->last];
  uint32_t skipped = op->flow == FLOW_TABLE;
  uint32_t targets = op->flow == FLOW_BRANCH || skipped ? op->slots - skipped : 0;
  uint32_t index = block->followed++;
  if (index >= targets + (op->flow < FLOW_BRANCH || op->guarded)) return false;
  *successor = graph->block_of[index < targets ? op->operands[skipped + index] : block->last + 1];
  return true;
}

static void order_blocks(Graph *graph) {
  graph->start = graph->count;
  graph->blocks[0].visited = true;
  for (uint32_t depth = 1, successor = 0; depth;) {
    uint32_t current = graph->stack[depth - 1];
    if (!next_successor(graph, &graph->blocks[current], &successor)) {
      graph->order[graph->blocks[current].rank = --graph->start] = current;
      depth--;
      continue;
    }
    BasicBlock *block = &graph->blocks[successor];
    PUSH(graph->pool, graph->edges, (Edge){current, block->edges});
    block->edges = graph->edges.count;
    if (!block->visited) graph->stack[depth++] = successor;
    block->visited = true;
  }
}

// Marks the blocks that lead back to `header` from behind it, and returns the highest rank among them.
static uint32_t mark_loop(Graph *graph, uint32_t header) {
  uint32_t first = graph->blocks[header].rank, last = first;
  graph->stack[0] = header;
  graph->blocks[header].loop = header + 1;
  for (uint32_t depth = 1; depth;) {
    for (uint32_t edge = graph->blocks[graph->stack[--depth]].edges; edge; edge = graph->edges.items[edge - 1].next) {
      uint32_t from = graph->edges.items[edge - 1].from;
      BasicBlock *block = &graph->blocks[from];
      if (block->rank < first || block->loop == header + 1) continue;
      block->loop = header + 1;
      if (block->rank > last) last = block->rank;
      graph->stack[depth++] = from;
    }
  }
  return last;
}

static void gather_loops(Graph *graph) {
  for (uint32_t first = graph->start, steps = 0; first < graph->count && steps < MAX_STEPS; first++) {
    uint32_t header = graph->order[first];
    uint32_t last = mark_loop(graph, header);
    uint32_t inside = first;
    uint32_t outside = 0;
    for (uint32_t rank = first; rank <= last; rank++) {
      uint32_t block = graph->order[rank];
      if (graph->blocks[block].loop == header + 1)
        graph->order[inside++] = block;
      else
        graph->stack[outside++] = block;
    }
    memcpy(graph->order + inside, graph->stack, outside * sizeof(uint32_t));
    for (uint32_t rank = first; rank <= last; rank++)
      graph->blocks[graph->order[rank]].rank = rank;
    steps += last - first;
  }
}

void sim_rank_ops(Pool *scratch, SimEntry *entry) {
  Graph graph = {scratch, entry, sim_allocate(scratch, entry->op_count, sizeof(BasicBlock))};
  graph.block_of = sim_allocate(scratch, entry->op_count, sizeof(uint32_t));
  graph.order = sim_allocate(scratch, entry->op_count, sizeof(uint32_t));
  graph.stack = sim_allocate(scratch, entry->op_count, sizeof(uint32_t));
  find_blocks(&graph);
  order_blocks(&graph);
  gather_loops(&graph);
  for (uint32_t i = graph.start, rank = 0; i < graph.count; i++) {
    const BasicBlock *block = &graph.blocks[graph.order[i]];
    for (uint32_t op = block->first; op <= block->last; op++)
      entry->ops[op].rank = rank++;
  }
}
