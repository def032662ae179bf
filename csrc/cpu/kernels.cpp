#include "kernels.h"

#include "ez/rules.h"
#include "ez/search.h"

#if !defined(EZ_KERNELS)
#define EZ_KERNELS baseline_kernels
#endif

namespace ez::cpu {
namespace {

// Simulations that end on closed nodes need no model, so the tree runs on until one does.
template <class Rule>
void choose_until_request(const Tree& tree) {
  choose_next<Rule>(tree);
  while (tree.status.num_leaves > 0 && tree.status.num_requests == 0) {
    take_answers<Rule>(tree, Answers{});
    choose_next<Rule>(tree);
  }
}

void start(const Forest& forest, const Roots& roots, const Forest* kept, int first, int last) {
  with_rule(forest.settings, [&](auto rule) {
    for (int index = first; index < last; ++index) {
      const Tree tree(forest, index);
      start_tree<decltype(rule)>(tree, roots, kept);
      choose_until_request<decltype(rule)>(tree);
    }
  });
}

void list(const Forest& forest, const Requests& requests, int first, int last) {
  for (int index = first; index < last; ++index) {
    list_requests(Tree(forest, index), requests);
  }
}

void check(const Forest& forest, const Answers& answers, int first, int last) {
  for (int index = first; index < last; ++index) {
    check_answers(Tree(forest, index), answers);
  }
}

void prefetch(const void* start, int64 bytes) {
  for (int64 offset = 0; offset < bytes; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + offset, 0, 2);
  }
  asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
}

// A walk through a cold tree waits for one cache miss after another. Asking for the next tree's
// newest nodes while this one is walked overlaps the misses.
template <class Body>
void for_each_tree(const Forest& forest, int first, int last, Body body) {
  constexpr int64 kCachedBytes = 1 << 20;  // Less than this stays in a core's cache between calls.
  constexpr int kNewestNodes = 64;
  const bool is_cold = (last - first) * forest.layout.tree_size > kCachedBytes;
  for (int index = first; index < last; ++index) {
    if (is_cold && index + 1 < last) {
      const Tree next(forest, index + 1);
      const int coming = next.status.simulations + next.status.num_leaves;
      const int end = smaller(1 + coming, forest.shape.max_nodes);
      const int oldest = larger(0, end - kNewestNodes);
      prefetch(next.memory, smaller<int64>(forest.layout.slots, 512));
      prefetch(&next.slot(oldest), (end - oldest) * sizeof(int));
      prefetch(next.nodes + oldest, (end - oldest) * sizeof(Node));
    }
    body(Tree(forest, index));
  }
}

// Backing up and choosing again in one pass visits each tree once per model call.
void advance(const Forest& forest, const Answers& answers, int first, int last) {
  with_rule(forest.settings, [&](auto rule) {
    for_each_tree(forest, first, last, [&](const Tree& tree) {
      take_answers<decltype(rule)>(tree, answers);
      choose_until_request<decltype(rule)>(tree);
    });
  });
}

void finish(const Forest& forest, const Results& results, int first, int last) {
  with_rule(forest.settings, [&](auto rule) {
    for_each_tree(forest, first, last,
                  [&](const Tree& tree) { summarise<decltype(rule)>(tree, results); });
  });
}

}  // namespace

const Kernels EZ_KERNELS = {start, list, check, advance, finish};

}  // namespace ez::cpu
