// UCT (Kocsis and Szepesvari, "Bandit based Monte-Carlo planning", 2006) for real simulators.
// Simulations that have started and not finished count as visits but carry no value, which makes it
// WU-UCT (Liu et al., "Watch the unobserved", 2020). docs/simulators.md has the rule in full.
//
// A node has no predicted value here. Its `visits` are the returns that have come back through it,
// and `value` is the sum of their squared deviations from their mean.
#pragma once

#include "walk.h"

namespace ez {

// A forest with the settings that only UCT has. ez/sim/search.py explains them.
struct UctForest : Forest {
  int max_width;
  float exploration;
  bool counts_in_flight;  // Off only to measure what those counts are worth.
};

struct Uct {
  static constexpr bool kCountsInFlight = true;

  // Returns no action if the node itself is to get another rollout.
  EZ_FN Choice select(const Tree& tree, const Node& node) const {
    int num_children = 0;
    bool has_return = false;
    for (const Node& child : tree.children(node)) {
      num_children += 1;
      has_return |= child.visits > 0;
    }

    Choice choice;
    if (node.fresh_action != kNone && (!has_return || widens(tree, node, num_children))) {
      choice.action = draw_untried(tree, tree.index_of(node));
      return choice;
    }
    if (!has_return) {
      return choice;
    }

    const UctForest& forest = forest_of(tree);
    const float bonus =
        forest.exploration * spread(node) * square_root(2.0f * logarithm(count(forest, node)));
    for (const Node& child : tree.children(node)) {
      if (child.visits > 0) {
        choice.offer_child(tree, child, child.q() + bonus / square_root(count(forest, child)));
      }
    }
    return choice;
  }

  static EZ_FN void observe(const Tree&, Node& node, float g) {
    node.in_flight -= 1;
    if (node.visits > 1) {
      // Welford's update, written with the mean that already includes g.
      const float deviation = g - node.mean;
      node.value += deviation * deviation * float(node.visits) / float(node.visits - 1);
    }
  }

  // Call once a node's logits are in place. A descent takes the fresh action at a node without
  // children, and for UCT that has to be a draw from the prior, not its mode.
  static EZ_FN void draw_first_action(const Tree& tree, int index) {
    centre_logits(tree, index);
    // The first child may be any action, so the softmax cannot wait for the second.
    tree.nodes[index].fresh_action = kStale;
    find_fresh_action(tree, index);
    tree.nodes[index].fresh_action = draw_untried(tree, index);
  }

  // The action with the best mean return. Without any, it is a draw from the prior.
  static EZ_FN int decide(const Tree& tree) {
    Choice best;
    for (const Node& child : tree.children(tree.root())) {
      if (child.visits > 0) {
        best.offer_child(tree, child, child.q());
      }
    }
    return tree.root().first_child == kNone ? tree.root().fresh_action : best.action;
  }

 private:
  static EZ_FN const UctForest& forest_of(const Tree& tree) {
    return static_cast<const UctForest&>(tree.forest);
  }

  static EZ_FN float count(const UctForest& forest, const Node& node) {
    return float(node.visits + (forest.counts_in_flight ? node.in_flight : 0));
  }

  // The standard deviation of the returns. While they are all alike, as they are at first when
  // rewards are sparse, it is 1: otherwise nothing would be explored. Rounding is no difference.
  static EZ_FN float spread(const Node& node) {
    const float deviation = square_root(node.value / float(node.visits));
    return deviation > 1e-6f * magnitude(node.mean) ? deviation : 1.0f;
  }

  static EZ_FN bool widens(const Tree& tree, const Node& node, int num_children) {
    if (node.parent == kNone) {
      return true;
    }
    const Stream stream(tree.header.key, Purpose::kSimulator, tree.index_of(node));
    return num_children < forest_of(tree).max_width &&
           stream.uniforms(unsigned(tree.status.simulations)).second < 0.5f;
  }

  // The Gumbel-max trick. With the same noise at every call, the actions come in the order of draws
  // without replacement.
  static EZ_FN int draw_untried(const Tree& tree, int index) {
    const Stream stream(tree.header.key, Purpose::kSimulator, index);
    Choice drawn;
    for (int first = 0; first < tree.width(index); first += kLanes) {
      const Floats scores = load(tree.logits(index) + first) + stream.gumbel(lane_counters(first));
      for (int i = 0; i < kLanes; ++i) {
        if (lane(scores, i) > -kInfinity) {
          drawn.offer(first + i, kNone, lane(scores, i), 0.0f);
        }
      }
    }
    return drawn.action;
  }
};

}  // namespace ez
