#include "kernels.h"

#include <cstring>

#include "ez/rules/list.h"
#include "ez/steps/lockstep.h"

#if !defined(EZ_KERNELS)
#define EZ_KERNELS baseline_kernels
#endif

namespace ez::cpu {
namespace {

constexpr auto is_late = [](const Forest& forest) {
  return forest.deadline != 0.0 && seconds_now() >= forest.deadline;
};

template <class Rule>
void start(const Forest& forest, const Roots& roots, const Forest* kept, int first, int last) {
  for (int index = first; index < last; ++index) {
    const Tree tree(forest, index);
    start_tree<Rule>(tree, roots, kept);
    choose_until_request<Rule>(tree, is_late);
  }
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
#pragma GCC unroll 4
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
  const int64 tree_bytes = forest.layout.tree_size + forest.blocks[kDecision].tree_size;
  const bool is_cold = (last - first) * tree_bytes > kCachedBytes;
  for (int index = first; index < last; ++index) {
    if (is_cold && index + 1 < last) {
      const Tree next(forest, index + 1);
      const int coming = next.status.simulations + next.status.num_leaves;
      const int end = smaller(1 + coming, forest.max_nodes);
      const int oldest = larger(0, end - kNewestNodes);
      prefetch(next.memory, smaller<int64>(forest.layout.slots, 512));
      prefetch(&next.slot(oldest), (end - oldest) * sizeof(int));
      prefetch(next.nodes + oldest, (end - oldest) * sizeof(Node));
    }
    body(Tree(forest, index));
  }
}

// Backing up and choosing again in one pass visits each tree once per model call. Interleaving the
// walks of several trees is no faster: they are bound by instructions and branches, not by memory.
template <class Rule>
__attribute__((flatten)) void advance(const Forest& forest, const Answers& answers, int first,
                                      int last) {
  for_each_tree(forest, first, last, [&](const Tree& tree) {
    if (take_answers(tree, answers)) {
      back_up_leaves<Rule>(tree);
      choose_until_request<Rule>(tree, is_late);
    } else if (tree.status.unanswered != 0) {
      back_up_answered_leaves<Rule>(tree);
    }
  });
}

template <class Rule>
void finish(const Forest& forest, const Results& results, int first, int last) {
  for_each_tree(forest, first, last, [&](const Tree& tree) { summarise<Rule>(tree, results); });
}

template <class Rule>
void withdraw(const Forest& forest, int first, int last) {
  for (int index = first; index < last; ++index) {
    withdraw_leaves<Rule>(Tree(forest, index));
  }
}

template <class T>
T unpack(const char* bytes) {
  T argument;
  std::memcpy(&argument, bytes, sizeof argument);
  return argument;
}

template <class Rule>
__attribute__((cold)) void emulate(const char* kernel, const char* const* arguments) {
  const auto is = [kernel](const char* name) { return std::strcmp(kernel, name) == 0; };
  const Forest forest = unpack<Forest>(arguments[0]);
  for (int index = 0; index < forest.num_trees; ++index) {
    const Tree tree(forest, index);
    if (is("start")) {
      start_tree<Rule>(tree, unpack<Roots>(arguments[1]), nullptr);
    } else if (is("choose")) {
      lockstep_choose<Rule>(tree, unpack<Requests>(arguments[1]), unpack<FixedCall>(arguments[2]));
    } else if (is("backup")) {
      lockstep_backup<Rule>(tree, unpack<Answers>(arguments[1]));
    } else if (is("finish")) {
      summarise<Rule>(tree, unpack<Results>(arguments[1]));
    }
  }
}

template <class Rule>
constexpr RuleKernels kernels_of(const char* name) {
  return {name,         plan_rule<Rule>, start<Rule>,       advance<Rule>,
          finish<Rule>, withdraw<Rule>,  Rule::widen_calls, emulate<Rule>};
}

#define EZ_ENTRY(Rule) kernels_of<Rule>(#Rule),
constexpr RuleKernels kRules[] = {EZ_RULES(EZ_ENTRY)};

}  // namespace

const Kernels EZ_KERNELS = {list, are_plainly_fine, check, kRules, sizeof kRules / sizeof *kRules};

}  // namespace ez::cpu
