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

// Backing up and choosing again in one pass visits each tree once per model call, while it is warm.
void advance(const Forest& forest, const Answers& answers, int first, int last) {
  with_rule(forest.settings, [&](auto rule) {
    for (int index = first; index < last; ++index) {
      const Tree tree(forest, index);
      take_answers<decltype(rule)>(tree, answers);
      choose_until_request<decltype(rule)>(tree);
    }
  });
}

void finish(const Forest& forest, const Results& results, int first, int last) {
  with_rule(forest.settings, [&](auto rule) {
    for (int index = first; index < last; ++index) {
      summarise<decltype(rule)>(Tree(forest, index), results);
    }
  });
}

}  // namespace

const Kernels EZ_KERNELS = {start, list, check, advance, finish};

}  // namespace ez::cpu
