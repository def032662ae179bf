#include "launch.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "ez/steps/answer_store.h"
#include "ez/storage/layout.h"
#include "threads.h"

namespace ez::cpu {
namespace {

const Kernels& best_kernels() {
#if defined(EZ_HAS_AVX2_KERNELS)
  const char* wish = std::getenv("EZ_SIMD");
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && !(wish != nullptr && std::strcmp(wish, "baseline") == 0)) {
    return avx2_kernels;
  }
#endif
  return baseline_kernels;
}

const Kernels& kernels = best_kernels();

struct TreeRange {
  int first;
  int last;
};

TreeRange all_trees(const Forest& forest) { return {0, forest.num_trees}; }

// The number of trees whose rows of this kind start before `row`.
int trees_before(const Forest& forest, int kind, int row) {
  const Status* statuses = &forest.status(0);
  const auto is_before = [=](const Status& status) { return status.first_row[kind] < row; };
  return int(std::partition_point(statuses, statuses + forest.num_trees, is_before) - statuses);
}

TreeRange trees_answered(const Forest& forest, const Answers& answers) {
  return {trees_before(forest, answers.kind, answers.first_row + 1) - 1,
          trees_before(forest, answers.kind, answers.first_row + answers.count)};
}

int first_faulty_tree(const Forest& forest, TreeRange trees) {
  for (int tree = trees.first; tree < trees.last; ++tree) {
    if (forest.status(tree).fault != 0) {
      return tree;
    }
  }
  return kNone;
}

template <class Kernel, class... Arguments>
void launch(Kernel kernel, TreeRange trees, int64 nanoseconds, int threads, const Forest& forest,
            const Arguments&... arguments) {
  parallel_ranges(trees.last - trees.first, nanoseconds, threads, [&](int64 first, int64 last) {
    kernel(forest, arguments..., trees.first + int(first), trees.first + int(last));
  });
}

// A known size turns each copy into a single move.
template <int64 kRowBytes>
void gather_fixed(char* to, const char* from, const int64* index, int64 first, int64 last) {
  for (int64 row = first; row < last; ++row) {
    std::memcpy(to + row * kRowBytes, from + index[row] * kRowBytes, kRowBytes);
  }
}

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

const char* instruction_set() { return &kernels == &baseline_kernels ? "baseline" : "avx2"; }

int find_rule(const char* name) {
  for (int rule = 0; rule < kernels.num_rules; ++rule) {
    if (std::strcmp(kernels.rules[rule].name, name) == 0) {
      return rule;
    }
  }
  return kNone;
}

const RuleKernels& rule_of(const Forest& forest) { return kernels.rules[forest.settings.rule]; }

int64 plan(Forest& forest, const Actions& root_actions) {
  forest.blocks[kSearchRoot].actions = root_actions;
  rule_of(forest).plan(forest);
  return plan_forest(forest, root_actions);
}

void attach_rows(Forest& forest, int kind, char* memory) {
  forest.blocks[kind].memory = memory;
  for (int tree = 0; forest.settings.speculate && tree < forest.num_trees; ++tree) {
    AnswerStore(Tree(forest, tree), kind).clear();
  }
}

// The times below are rough, and only decide whether threads are used.

int start(const Forest& forest, const Roots& roots, const Forest* kept, int threads) {
  const Actions& actions = forest.blocks[kSearchRoot].actions;
  const int64 per_tree = 200 + 10 * int64(actions.width) + actions.model_width;
  const TreeRange trees = all_trees(forest);
  launch(rule_of(forest).start, trees, forest.num_trees * per_tree, threads, forest, roots, kept);
  return first_faulty_tree(forest, trees);
}

void assign_rows(const Forest& forest, int* num_rows) {
  int decisions = 0;
  int afterstates = 0;
  for (int tree = 0; tree < forest.num_trees; ++tree) {
    Status& status = forest.status(tree);
    status.first_row[kDecision] = decisions;
    status.first_row[kAfterstate] = afterstates;
    status.unanswered = status.num_requests;
    int own_afterstates = 0;
    for (int i = 0; forest.settings.chance && i < status.num_requests; ++i) {
      own_afterstates += forest.requests(tree)[i].kind == kAfterstate;
    }
    decisions += status.num_requests - own_afterstates;
    afterstates += own_afterstates;
  }
  num_rows[kDecision] = decisions;
  num_rows[kAfterstate] = afterstates;
}

void list(const Forest& forest, const Requests& requests, int num_rows, int threads) {
  const int64 per_row = forest.blocks[kSearchRoot].actions.set == kGaussian ? 80 : 4;
  launch(kernels.list, all_trees(forest), num_rows * per_row, threads, forest, requests);
}

int back_up(const Forest& forest, const Answers& answers, int threads) {
  const int64 width = forest.blocks[answers.kind].actions.model_width;
  const TreeRange trees = trees_answered(forest, answers);
  if (!kernels.are_plainly_fine(forest, answers)) {
    launch(kernels.check, trees, answers.count * (12 + width / 4), threads, forest, answers);
    if (const int faulty = first_faulty_tree(forest, trees); faulty != kNone) {
      return faulty;
    }
  }
  launch(rule_of(forest).advance, trees, answers.count * (150 + width), threads, forest, answers);
  return kNone;
}

int finish(const Forest& forest, const Results& results, int threads) {
  const int64 per_tree = 150 + 5 * int64(forest.blocks[kSearchRoot].actions.width);
  const TreeRange trees = all_trees(forest);
  for (int tree = 0; tree < forest.num_trees; ++tree) {
    forest.status(tree).fault = 0;  // An answer that was refused has left the tree sound.
  }
  launch(rule_of(forest).finish, trees, forest.num_trees * per_tree, threads, forest, results);
  return first_faulty_tree(forest, trees);
}

void withdraw(const Forest& forest) { rule_of(forest).withdraw(forest, 0, forest.num_trees); }

void copy_rows(char* to, const char* from, const int64* index, int64 count, int64 row_bytes,
               int threads) {
  const int64 nanoseconds = count * (2 + row_bytes / 8);
  parallel_ranges(count, nanoseconds, threads, [=](int64 first, int64 last) {
    if (index == nullptr) {
      std::memcpy(to + first * row_bytes, from + first * row_bytes, (last - first) * row_bytes);
    } else if (row_bytes == 4) {
      gather_fixed<4>(to, from, index, first, last);
    } else if (row_bytes == 8) {
      gather_fixed<8>(to, from, index, first, last);
    } else {
      for (int64 row = first; row < last; ++row) {
        std::memcpy(to + row * row_bytes, from + index[row] * row_bytes, row_bytes);
      }
    }
  });
}

}  // namespace ez::cpu
