// Keeping a subtree for the next search. Nothing here changes the tree that is copied from.
#pragma once

#include "priors.h"

namespace ez {

// The child that can serve as the next root, or kNone if it is unvisited or closed.
EZ_FN int find_open_child(const Tree& tree, int parent, int64 action, int depth) {
  if (parent == kNone || depth >= tree.settings.max_depth) {
    return kNone;
  }
  for (const Node& child : tree.children(tree.nodes[parent])) {
    if (child.action == action) {
      const bool is_open = child.first_child != kNone || child.fresh_action != kNone;
      return is_open ? tree.index_of(child) : kNone;
    }
  }
  return kNone;
}

EZ_FN int subtree_size(const Tree& tree, int top) {
  int size = 1;
  int index = top;
  while (true) {
    if (tree.nodes[index].first_child != kNone) {
      index = tree.nodes[index].first_child;
    } else {
      while (index != top && tree.nodes[index].next_sibling == kNone) {
        index = tree.nodes[index].parent;
      }
      if (index == top) {
        return size;
      }
      index = tree.nodes[index].next_sibling;
    }
    size += 1;
  }
}

// Appends a copy of a node, whose links still lead into `from`.
EZ_FN int append_copy(const Tree& from, int original, const Tree& to) {
  const int copy = to.header.num_nodes++;
  to.nodes[copy] = from.nodes[original];
  to.slot(copy) = from.slot(original);
  if (from.nodes[original].discount != 0.0f) {
    for (int first = 0; first < to.width(copy); first += kLanes) {
      store(to.logits(copy) + first, load(from.logits(original) + first));
    }
  }
  return copy;
}

// Makes a copy's actions unvisited again. It keeps the count and the mean that they gave it.
EZ_FN void forget_children(const Tree& from, const Tree& to, int copy) {
  for (const Node& child : from.children(to.nodes[copy])) {
    to.logits(copy)[child.action] = child.logit;
  }
  to.nodes[copy].first_child = kNone;
  to.nodes[copy].fresh_action = kStale;
}

// Copies what lies below the nodes of `to` from `first` on, breadth first, as far as there is room.
EZ_FN void copy_descendants(const Tree& from, const Tree& to, int first) {
  for (int parent = first; parent < to.header.num_nodes; ++parent) {
    int needed = to.header.num_nodes;
    for ([[maybe_unused]] const Node& child : from.children(to.nodes[parent])) {
      needed += 1;
    }
    if (needed > to.forest.shape.max_nodes) {
      forget_children(from, to, parent);
    }
    int* link = &to.nodes[parent].first_child;
    while (*link != kNone) {
      const int copy = append_copy(from, *link, to);
      to.nodes[copy].parent = parent;
      *link = copy;
      link = &to.nodes[copy].next_sibling;
    }
  }
}

// Makes `to` the subtree under `top`, or an empty tree, whose root has no visits, for kNone.
EZ_FN void copy_subtree(const Tree& from, int top, const Tree& to) {
  to.header = from.header;
  to.header.num_nodes = 1;
  to.status = Status{};
  clear_node(to.root());
  if (top != kNone) {
    to.root().value = from.nodes[top].value;
    to.root().mean = from.nodes[top].mean;
    to.root().visits = from.nodes[top].visits;
    to.root().first_child = from.nodes[top].first_child;
    for (int first = 0; first < to.width(kRoot); first += kLanes) {
      store(to.logits(kRoot) + first, load(from.logits(top) + first));
    }
    copy_descendants(from, to, kRoot);
  }
}

// Gives a new root the statistics and the still legal branches of a kept one.
EZ_FN void graft(const Tree& kept, const Tree& tree) {
  if (kept.root().visits == 0) {
    return;
  }
  Node& root = tree.root();
  root.visits = kept.root().visits;
  root.mean = kept.root().mean;
  tree.header.bounds = kept.header.bounds;
  for (const Node& child : kept.children(kept.root())) {
    if (tree.logits(kRoot)[child.action] > -kInfinity) {
      attach_child(tree, kRoot, child.action, append_copy(kept, kept.index_of(child), tree));
    } else {
      // The returns through a dropped branch leave the root's mean with it.
      root.visits -= child.visits;
      root.mean += (root.mean - child.q()) * float(child.visits) / float(root.visits);
    }
  }
  copy_descendants(kept, tree, 1);
}

}  // namespace ez
