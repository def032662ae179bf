// A view of one tree in a forest.
#pragma once

#include "forest.h"

namespace ez {

constexpr int kRoot = 0;

// The children of a node, for a range-based for.
struct Children {
  Node* nodes;
  int index;

  EZ_FN Children begin() const { return *this; }
  EZ_FN Children end() const { return {nodes, kNone}; }
  EZ_FN bool operator!=(const Children& other) const { return index != other.index; }
  EZ_FN void operator++() { index = nodes[index].next_sibling; }
  EZ_FN Node& operator*() const { return nodes[index]; }
};

struct Tree {
  const Forest& forest;
  const Settings& settings;
  int index;
  char* memory;
  Status& status;
  TreeHeader& header;
  Node* nodes;

  EZ_FN Tree(const Forest& owner, int tree)
      : forest(owner),
        settings(owner.settings),
        index(tree),
        memory(owner.memory + owner.layout.trees + tree * owner.layout.tree_size),
        status(owner.status(tree)),
        header(*array<TreeHeader>(0)),
        nodes(array<Node>(owner.layout.nodes)) {}

  template <class T>
  EZ_FN T* array(int64 offset) const {
    return reinterpret_cast<T*>(memory + offset);
  }

  EZ_FN Node& root() const { return nodes[kRoot]; }
  EZ_FN int index_of(const Node& node) const { return int(&node - nodes); }
  EZ_FN Children children(const Node& node) const { return {nodes, node.first_child}; }

  // Where the caller keeps a node's state.
  EZ_FN int& slot(int node) const { return array<int>(forest.layout.slots)[node]; }

  EZ_FN float* root_noise() const { return array<float>(forest.layout.root_noise); }
  EZ_FN Contender* contenders() const { return array<Contender>(forest.layout.contenders); }

  EZ_FN Leaf* leaves() const {
    Leaf* all = reinterpret_cast<Leaf*>(forest.memory + forest.layout.leaves);
    return all + int64(index) * settings.leaves_per_call;
  }

  // The length of a node's row of logits, without its padding.
  EZ_FN int width(int node) const {
    return node == kRoot ? forest.shape.root_width : forest.shape.leaf_width;
  }

  // Illegal actions, visited ones and the padding hold minus infinity.
  EZ_FN float* logits(int node) const {
    if (node == kRoot) {
      return array<float>(forest.layout.root_logits);
    }
    return array<float>(forest.layout.leaf_logits) + int64(node - 1) * forest.layout.leaf_stride;
  }

  // What the sampler keeps for a node. See sampling.h.
  template <class T>
  EZ_FN T* samples(int node) const {
    if (node == kRoot) {
      return array<T>(forest.layout.root_samples);
    }
    return array<T>(forest.layout.leaf_samples) + int64(node - 1) * forest.layout.sample_stride;
  }
};

// The best of the actions offered to it. Ties go to the higher prior, then to the lower index.
struct Choice {
  int action = kNone;
  int child = kNone;  // kNone if the action is unvisited.
  float score = -kInfinity;
  float logit = -kInfinity;

  EZ_FN void offer(int new_action, int new_child, float new_score, float new_logit) {
    bool wins = new_score > score;
    // Also true for NaN, so that overflowing statistics still lead to a legal action.
    if (!wins && !(new_score < score)) {
      wins = new_logit > logit || (new_logit == logit && new_action < action);
    }
    if (wins) {
      *this = {new_action, new_child, new_score, new_logit};
    }
  }

  EZ_FN void offer_child(const Tree& tree, const Node& node, float new_score) {
    offer(node.action, tree.index_of(node), new_score, node.logit);
  }

  EZ_FN void offer_fresh(const Node& parent, float new_score) {
    if (parent.fresh_action != kNone) {
      offer(parent.fresh_action, kNone, new_score, parent.fresh_logit);
    }
  }
};

}  // namespace ez
