// One tree's part in a search, split around the model call:
//
//   start_tree, then (choose_next, list_requests, the model, take_answers) repeated, then
//   summarise.
#pragma once

#include "checks.h"
#include "completed_q.h"
#include "reuse.h"
#include "sampling.h"
#include "walk.h"

namespace ez {

// A root with a fault, or without a legal action, takes no part in the search.
template <class Rule>
EZ_FN void start_tree(const Tree& tree, const Roots& roots, const Forest* kept) {
  const int64 id = roots.ids.given() ? *roots.ids[tree.index] : tree.index;
  tree.status = Status{};
  tree.header = {root_key(*roots.seed, id), MinMax::empty(), 1, {}};
  tree.slot(kRoot) = tree.index;
  Node& root = tree.root();
  clear_node(root);
  root.visits = 1;

  tree.status.fault = check_root(tree.forest, roots, tree.index);
  if (tree.status.fault != 0) {
    return;
  }
  root.value = *roots.predictions.value[tree.index];
  root.mean = root.value;
  set_actions(tree, kRoot, roots.predictions, tree.index);
  if (tree.settings.sampler == kGaussian) {
    draw_root_candidates(tree, roots);
  }
  if (root.fresh_action == kNone) {
    return;
  }
  weigh_root(tree);

  const float* noise = roots.noise[tree.index];
  tree.status.fault = check_noise_covers_root(tree, noise);
  if (tree.status.fault != 0) {
    return;
  }
  tree.status.num_legal = count_legal(tree.logits(kRoot), tree.width(kRoot));
  root.action = root.fresh_action;  // A legal action, for idle rows to repeat.
  Rule::shape_prior(tree, noise);
  if (kept != nullptr) {
    graft(Tree(*kept, tree.index), tree);
  }
  Rule::prepare(tree, noise);
}

EZ_FN bool has_budget(const Tree& tree) {
  return tree.status.num_legal > 0 && tree.status.simulations < tree.settings.num_simulations;
}

template <class Rule>
EZ_FN void choose_next(const Tree& tree) {
  if (has_budget(tree)) {
    Rule::choose_leaves(tree);
  }
}

EZ_FN void write_request(const Tree& tree, int parent, const Leaf& leaf, const Requests& requests,
                         int row) {
  requests.row[row] = tree.index;
  requests.parent[row] = leaf.parent_slot;
  requests.child[row] = requests.first_slot + row;
  if (requests.depth != nullptr) {
    requests.depth[row] = leaf.depth;
  }
  write_action(tree, parent, leaf.action, requests.action, requests.action_real, row);
}

// Writes the tree's requests, from row `status.first_row` on.
EZ_FN void list_requests(const Tree& tree, const Requests& requests) {
  // Only samplers need the parent, and reading it would pull the tree back into the cache.
  const bool sampled = tree.settings.sampler != kEveryAction;
  int row = tree.status.first_row;
  for (int i = 0; i < tree.status.num_leaves; ++i) {
    const Leaf& leaf = tree.leaves()[i];
    if (leaf.parent_slot != kNone) {
      write_request(tree, sampled ? tree.nodes[leaf.node].parent : kNone, leaf, requests, row++);
    }
  }
}

EZ_FN void expand(const Tree& tree, int index, const Answers& answers, int row) {
  Node& node = tree.nodes[index];
  tree.slot(index) = int(answers.first_slot + row);
  node.reward = *answers.reward[row];
  node.discount = edge_discount(tree.settings, answers, row);
  if (node.discount != 0.0f) {
    node.value = *answers.predictions.value[row];
    set_actions(tree, index, answers.predictions, row);
  }
}

// Backs up every leaf in flight, in the order chosen. The answers have passed check_answers.
template <class Rule>
EZ_FN void take_answers(const Tree& tree, const Answers& answers) {
  int row = tree.status.first_row;
  for (int i = 0; i < tree.status.num_leaves; ++i) {
    const Leaf& leaf = tree.leaves()[i];
    if (leaf.parent_slot != kNone) {
      expand(tree, leaf.node, answers, row++);
    }
    back_up<Rule>(tree, leaf.node, tree.nodes[leaf.node].value);
  }
  tree.status.num_leaves = 0;
  tree.status.num_requests = 0;
}

template <class Rule>
EZ_FN void summarise(const Tree& tree, const Results& results) {
  const Node& root = tree.root();
  const int width = tree.width(kRoot);
  const int64 first = int64(tree.index) * width;
  tree.status.fault = first_fault(tree.status.fault, check_returns(tree));
  if (tree.status.fault != 0) {
    return;
  }

  const float mixed = complete_q<Variant::kMctx>(tree, root).mixed;
  for (int action = 0; action < width; ++action) {
    results.policy[first + action] = 0.0f;
    results.visits[first + action] = 0;
    results.q_values[first + action] = mixed;
  }
  for (const Node& child : tree.children(root)) {
    results.visits[first + child.action] = child.visits;
    results.q_values[first + child.action] = child.q();
  }
  results.value[tree.index] = root.mean;
  if (tree.settings.sampler != kEveryAction) {
    for (int action = 0; action < width; ++action) {
      write_action(tree, kRoot, action, results.candidates, results.candidates_real,
                   first + action);
    }
  }

  if (tree.status.num_legal == 0) {
    results.action_index[tree.index] = kNone;
    results.action[tree.index] = kNone;
    return;
  }
  find_fresh_action(tree, kRoot);
  const int action = Rule::decide(tree, results.policy + first);
  results.action_index[tree.index] = action;
  write_action(tree, kRoot, action, results.action, results.action_real, tree.index);
}

}  // namespace ez
