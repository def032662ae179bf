// Finished trees on the host: copying them for reuse, and reading them out.
#pragma once

#include <vector>

#include "ez/steps/export.h"
#include "ez/steps/reuse.h"

namespace ez::cpu {

// A search that keeps to one line adds more nodes than each move removes. So that memory stays
// bounded all the same, a tree keeps only this many searches' worth of nodes, the shallowest.
constexpr int64 kKeptBudgets = 32;

// In place of an action: the tree keeps its root.
constexpr int64 kStay = -2;

struct Subtree {
  int top;  // kNone to start afresh.
  int size;
};

// Finds the node that each tree's action, and then its outcome if given, leads to. A `max_nodes` of
// 0 is the default. Returns the size of the largest subtree.
inline int find_subtrees(const Forest& forest, const int64* actions, const int64* outcomes,
                         int64 max_nodes, Subtree* subtrees) {
  int largest = 1;
  for (int index = 0; index < forest.num_trees; ++index) {
    const Tree tree(forest, index);
    int top = find_next_root(tree, kRoot, actions[index], 1);
    if (actions[index] == kStay) {
      top = kRoot;
    } else if (outcomes != nullptr) {
      top = find_next_root(tree, top, outcomes[index], 2);
    }
    const int64 cap = max_nodes != 0 ? max_nodes : kKeptBudgets * (tree.header.largest_budget + 1);
    subtrees[index] = {top, top == kNone ? 1 : int(smaller<int64>(subtree_size(tree, top), cap))};
    largest = larger(largest, subtrees[index].size);
  }
  return largest;
}

// Copies the subtrees and numbers their slots anew, roots first. Slot i of a kind was
// `old_slots[kind][i]`, and there are `num_slots[kind]` of them.
inline void copy_subtrees(const Forest& from, const Subtree* subtrees, const Forest& to,
                          int64* const* old_slots, int* num_slots) {
  num_slots[kDecision] = to.num_trees;
  num_slots[kAfterstate] = 0;
  for (int index = 0; index < to.num_trees; ++index) {
    const Tree copy(to, index);
    copy_subtree(Tree(from, index), subtrees[index].top, copy, subtrees[index].size);
    for (int node = 0; node < copy.header.num_nodes; ++node) {
      const int kind = node == kRoot ? int(kDecision) : copy.nodes[node].kind;
      const int slot = node == kRoot ? index : num_slots[kind]++;
      old_slots[kind][slot] = copy.slot(node);
      copy.slot(node) = slot;
    }
  }
}

inline int64 count_nodes(const Forest& forest, int first, int last) {
  int64 count = 0;
  for (int index = first; index < last; ++index) {
    count += Tree(forest, index).header.num_nodes;
  }
  return count;
}

inline void export_trees(const Forest& forest, int first, int last, const NodeArrays& arrays,
                         bool outcomes_are_like_actions) {
  int64 entry = 0;
  for (int index = first; index < last; ++index) {
    const Tree tree(forest, index);
    export_tree(tree, arrays, entry, outcomes_are_like_actions);
    entry += tree.header.num_nodes;
  }
}

// The nodes of a tree's principal line, from its root. It starts with `played`, unless that is
// kNone.
inline std::vector<int> principal_line(const Forest& forest, int index, int64 played) {
  const Tree tree(forest, index);
  std::vector<int> line = {kRoot};
  int next =
      played == kNone ? principal_child(tree, tree.root()) : find_child(tree, tree.root(), played);
  for (; next != kNone; next = principal_child(tree, tree.nodes[next])) {
    line.push_back(next);
  }
  return line;
}

}  // namespace ez::cpu
