// A node's row of logits: filling it, and taking its actions in order of prior.
//
// Only making a child changes the set of unvisited actions. So a row is read at most once per
// simulation, with vector instructions, and every other step down ignores the number of actions.
#pragma once

#include "tree.h"

namespace ez {

// People mask with -1e4, -1e9 or minus infinity.
constexpr float kIllegalLogit = -9000.0f;

// A `fresh_action` that has to be looked for again.
constexpr int kStale = -2;

// The model's logits from `first` on, with minus infinity for the illegal ones and beyond `width`.
EZ_INLINE_FN Floats load_legal(const float* logits, const unsigned char* legal, int first,
                               int width) {
  Floats block = load_some(logits + first, width - first, -kInfinity);
  if (legal != nullptr) {
    block = load_flags(legal + first, width - first) != 0 ? block : splat(-kInfinity);
  }
  return block > kIllegalLogit ? block : splat(-kInfinity);
}

// Returns the largest.
EZ_INLINE_FN float copy_legal(float* row, const float* logits, const unsigned char* legal,
                              int width) {
  Floats largest = splat(-kInfinity);
  for (int first = 0; first < width; first += kLanes) {
    const Floats block = load_legal(logits, legal, first, width);
    store(row + first, block);
    largest = larger(largest, block);
  }
  return largest_lane(largest);
}

// Gives the first `count` columns equal priors, and makes the rest illegal.
EZ_FN void fill_uniform(const Row& row, int count) {
  for (int first = 0; first < row.width(); first += kLanes) {
    store(row.logits() + first, lane_indices() + first < count ? splat(0.0f) : splat(-kInfinity));
  }
}

EZ_INLINE_FN float largest_logit(const float* row, int width) {
  Floats largest = load(row);
  for (int first = kLanes; first < width; first += kLanes) {
    largest = larger(largest, load(row + first));
  }
  return largest_lane(largest);
}

EZ_FN int count_legal(const float* row, int width) {
  Floats count = splat(0.0f);
  for (int first = 0; first < width; first += kLanes) {
    count += load(row + first) > -kInfinity ? splat(1.0f) : splat(0.0f);
  }
  return int(sum_of_lanes(count));
}

// The first place where `row` holds `wanted`. Taking 32 places at a time keeps the branches
// regular.
EZ_INLINE_FN int find_logit(const float* row, int width, float wanted) {
  for (int start = 0;; start += 32) {
    unsigned found = 0;
    for (int offset = 0; offset < 32; offset += kLanes) {
      if (start + offset >= width) {
        return start + lowest_bit(found);
      }
      found |= lane_mask(load(row + start + offset) == wanted) << offset;
    }
    if (found != 0) {
      return start + lowest_bit(found);
    }
  }
}

// The sum of exp(logit - reference) over a row.
EZ_INLINE_FN float mass_of(const float* row, int width, float reference) {
  Floats mass = exponential(load(row) - reference);
  for (int first = kLanes; first < width; first += kLanes) {
    mass += exponential(load(row + first) - reference);
  }
  return sum_of_lanes(mass);
}

// Prepares a newly filled row. A first visit takes the likeliest action under most rules, and most
// nodes never get a second, so the softmax waits for find_fresh_action.
EZ_INLINE_FN void centre_logits(Node& node, const Row& row, float largest) {
  float* logits = row.logits();
  const int width = row.width();
  node.fresh_logit = 0.0f;
  node.total_mass = 0.0f;
  if (largest == -kInfinity) {
    node.fresh_action = kNone;
    return;
  }
  node.fresh_action = find_logit(logits, width, largest);
  for (int first = 0; first < width; first += kLanes) {
    store(logits + first, load(logits + first) - largest);
  }
}

EZ_FN void centre_logits(Node& node, const Row& row) {
  centre_logits(node, row, largest_logit(row.logits(), row.width()));
}

EZ_INLINE_FN float prior_of(const Node& parent, float logit) {
  return exponential(logit) / parent.total_mass;
}

// What a rule reads of the unvisited actions, beside the fresh one's logit. A node has room for
// one.
enum class Unvisited { kFreshMass, kFreshPrior };

// Brings the node's summary of its unvisited actions up to date.
template <Unvisited kWanted = Unvisited::kFreshMass>
EZ_INLINE_FN void find_fresh_action(const Tree& tree, int index) {
  Node& node = tree.nodes[index];
  if (node.fresh_action != kStale) {
    return;
  }
  const Row row = tree.row(index);
  const float* logits = row.logits();
  const int width = row.width();
  const float largest = largest_logit(logits, width);
  const bool exhausted = largest == -kInfinity;
  node.fresh_action = exhausted ? kNone : find_logit(logits, width, largest);
  node.fresh_logit = largest;
  if (kWanted == Unvisited::kFreshMass || node.total_mass == 0.0f) {
    // Summed anew each time: subtracting the visited priors from 1 would lose the small ones.
    node.fresh_mass = exhausted ? 0.0f : mass_of(logits, width, largest);
  }

  if (node.total_mass == 0.0f) {
    node.total_mass = node.fresh_mass * exponential(largest);
    if (node.first_child != kNone) {
      node.total_mass += 1.0f;
      tree.nodes[node.first_child].prior = 1.0f / node.total_mass;
    }
  }
  if (kWanted == Unvisited::kFreshPrior) {
    node.fresh_prior = prior_of(node, largest);
  }
}

// Takes the softmax at once. A node needs this if its first child may not be its likeliest action.
template <Unvisited kWanted = Unvisited::kFreshMass>
EZ_FN void weigh_actions(const Tree& tree, int index) {
  tree.nodes[index].fresh_action = kStale;
  find_fresh_action<kWanted>(tree, index);
}

EZ_FN bool has_actions(const Node& node) {
  return node.first_child != kNone || node.fresh_action != kNone;
}

EZ_FN void clear_node(Node& node, int kind) {
  node = Node{};
  node.kind = kind;
  node.parent = kNone;
  node.first_child = kNone;
  node.next_sibling = kNone;
  node.fresh_action = kNone;
}

// Hangs `index` under `parent` as the child for an unvisited action.
EZ_INLINE_FN void attach_child(const Tree& tree, int parent, int action, int index) {
  Node& above = tree.nodes[parent];
  Node& child = tree.nodes[index];
  child.action = action;
  float& logit = tree.row(parent).logits()[action];
  child.logit = 0.0f;  // Until the parent has its softmax, this is its likeliest action.
  if (above.total_mass != 0.0f) {
    child.logit = logit;
    child.prior = prior_of(above, logit);
  }
  child.parent = parent;
  child.next_sibling = above.first_child;
  above.first_child = index;
  above.fresh_action = kStale;
  logit = -kInfinity;
}

// Makes the action of a node's newest child unvisited again.
EZ_FN void detach_newest_child(const Tree& tree, int parent) {
  Node& above = tree.nodes[parent];
  const Node& child = tree.nodes[above.first_child];
  tree.row(parent).logits()[child.action] = child.logit;
  above.first_child = child.next_sibling;
  above.fresh_action = above.total_mass == 0.0f ? int(child.action) : kStale;
}

// The child for an action, or kNone if it is unvisited.
EZ_FN int find_child(const Tree& tree, const Node& node, int64 action) {
  for (const Node& child : tree.children(node)) {
    if (child.action == action) {
      return tree.index_of(child);
    }
  }
  return kNone;
}

// Writes exp(logit - fresh_logit) * scale for the root's unvisited actions, and 0 for the others.
EZ_FN void write_unvisited_shares(const Tree& tree, float scale, float* shares) {
  const Node& root = tree.root();
  const Row row = tree.root_row();
  const float reference = root.fresh_action == kNone ? 0.0f : root.fresh_logit;
  for (int first = 0; first < row.width(); first += kLanes) {
    const Floats relative = load(row.logits() + first) - reference;
    store_some(shares + first, row.width() - first, exponential(relative) * scale);
  }
}

}  // namespace ez
