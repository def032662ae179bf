// The two walks of a simulation: down to a leaf, and back up with its value.
//
// A rule is a struct with:
//   kCountsInFlight            whether Node::in_flight is kept
//   select(tree, node)         a step down from a node with children; one object serves a descent
//   observe(tree, node, g)     sees each node on the way up, with the return from it
// and, to run under search.h:
//   shape_prior(tree, noise)   may change the root's logits
//   prepare(tree, noise)       plans the root's simulations
//   choose_leaves(tree)        chooses the simulations of one model call
//   decide(tree, policy)       writes the root's policy and returns its action
#pragma once

#include "chance.h"

namespace ez {

struct Place {
  int node;
  int depth;
};

// Walks down until it makes a node, or meets one that is closed or still in flight.
// Returns whether it made one.
template <class Rule>
EZ_FN bool descend(const Tree& tree, Place& place) {
  Rule rule;
  while (true) {
    Node& node = tree.nodes[place.node];
    if (node.visits == 0 || place.depth >= tree.settings.max_depth) {
      return false;
    }
    find_fresh_action(tree, place.node);

    Choice choice;
    if (node.first_child == kNone) {
      choice.action = node.fresh_action;
    } else {
      // The rule sees afterstates too, as it may carry a value down the path.
      choice = rule.select(tree, node);
      if (is_afterstate(tree.settings, place.depth)) {
        choice = select_outcome<Rule>(tree, node);
      }
    }
    if (choice.action == kNone) {
      return false;
    }

    place.depth += 1;
    if (choice.child == kNone) {
      place.node = add_child(tree, place.node, choice.action);
      return true;
    }
    place.node = choice.child;
  }
}

EZ_FN void add_in_flight(const Tree& tree, int leaf) {
  for (int index = leaf; index != kNone; index = tree.nodes[index].parent) {
    tree.nodes[index].in_flight += 1;
  }
}

// Spends one simulation on the node where a descent ended.
EZ_FN void enqueue_leaf(const Tree& tree, Place place) {
  const Node& node = tree.nodes[place.node];
  const bool needs_model = node.visits == 0;
  const int parent_slot = needs_model ? tree.slot(node.parent) : kNone;
  tree.leaves()[tree.status.num_leaves++] = {place.node, place.depth, node.action, parent_slot};
  tree.status.num_requests += needs_model;
  tree.status.simulations += 1;
}

template <class Rule>
EZ_FN void back_up(const Tree& tree, int leaf, float value) {
  float g = value;
  for (int index = leaf; index != kNone; index = tree.nodes[index].parent) {
    Node& node = tree.nodes[index];
    node.visits += 1;
    node.mean += (g - node.mean) / float(node.visits);
    Rule::observe(tree, node, g);
    g = node.reward + node.discount * g;
  }
}

}  // namespace ez
