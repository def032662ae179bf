// Finished trees on the host: reading them, copying them for reuse, and widening a forest to make
// room for the outcomes of chance nodes.
#pragma once

#include <cstring>

#include "ez/reuse.h"

namespace ez::cpu {

inline int count_nodes(const Forest& forest, int tree) {
  return Tree(forest, tree).header.num_nodes;
}

// A copy of a node, with its prior even if the search never needed its parent's softmax.
inline Node read_node(const Forest& forest, int index, int node) {
  const Tree tree(forest, index);
  Node copy = tree.nodes[node];
  if (node != kRoot && copy.prior == 0.0f && copy.logit == 0.0f) {
    copy.prior = 1.0f / (1.0f + mass_of(tree.logits(copy.parent), tree.width(copy.parent), 0.0f));
  }
  return copy;
}

// Finds the node that each tree's action, and then its outcome if given, leads to. Returns the size
// of the largest subtree.
inline int find_subtrees(const Forest& forest, const int64* actions, const int64* outcomes,
                         int* tops) {
  int largest = 1;
  for (int index = 0; index < forest.shape.num_trees; ++index) {
    const Tree tree(forest, index);
    tops[index] = find_open_child(tree, kRoot, actions[index], 1);
    if (outcomes != nullptr) {
      tops[index] = find_open_child(tree, tops[index], outcomes[index], 2);
    }
    if (tops[index] != kNone) {
      largest = larger(largest, subtree_size(tree, tops[index]));
    }
  }
  return largest;
}

// Copies the subtrees and numbers their slots anew, roots first. Slot i was `old_slots[i]`.
// Returns the number of slots.
inline int copy_subtrees(const Forest& from, const int* tops, const Forest& to, int64* old_slots) {
  int next_slot = to.shape.num_trees;
  for (int index = 0; index < to.shape.num_trees; ++index) {
    const Tree original(from, index);
    const Tree copy(to, index);
    copy_subtree(original, tops[index], copy);
    old_slots[index] = original.slot(tops[index] == kNone ? kRoot : tops[index]);
    copy.slot(kRoot) = index;
    for (int node = 1; node < copy.header.num_nodes; ++node) {
      old_slots[next_slot] = copy.slot(node);
      copy.slot(node) = next_slot++;
    }
  }
  return next_slot;
}

// Moves trees whose leaves have no logits yet into a forest that differs only in their width.
inline void copy_without_leaf_logits(const Forest& from, const Forest& to) {
  std::memcpy(to.memory, from.memory, from.layout.trees);
  for (int index = 0; index < from.shape.num_trees; ++index) {
    std::memcpy(Tree(to, index).memory, Tree(from, index).memory, from.layout.leaf_logits);
  }
}

}  // namespace ez::cpu
