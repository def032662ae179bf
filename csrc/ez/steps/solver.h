// Proofs in games that pay only on their last step, from -1 to 1 (Winands et al., "Monte-Carlo tree
// search solver", 2008). They work with every rule: a proven node is closed, and a Choice avoids a
// proven loss.
#pragma once

#include "../actions/action_sets.h"

namespace ez {

// What is known of a node, for whoever moves there.
struct Verdict {
  int proof;
  float value;
  int moves_to_end;
};

// Of two proven edges. Wins are better the shorter they are, and losses the longer.
EZ_FN bool is_better(const Node& a, const Node& b) {
  if (a.proof != b.proof) {
    return a.proof > b.proof;
  }
  if (a.proof != kExact && a.moves_to_end != b.moves_to_end) {
    return (a.moves_to_end < b.moves_to_end) == (a.proof == kWin);
  }
  if (a.q() != b.q()) {
    return a.q() > b.q();
  }
  return a.logit != b.logit ? a.logit > b.logit : a.action < b.action;
}

// Null if no edge is proven.
EZ_FN const Node* best_proven_child(const Tree& tree, const Node& node) {
  const Node* best = nullptr;
  for (const Node& child : tree.children(node)) {
    if (child.proof != kUnproven && (best == nullptr || is_better(child, *best))) {
      best = &child;
    }
  }
  return best;
}

EZ_FN bool all_columns_proven(const Tree& tree, const Node& node) {
  for (const Node& child : tree.children(node)) {
    if (child.proof == kUnproven) {
      return false;
    }
  }
  const Row row = tree.row(tree.index_of(node));
  return largest_logit(row.logits(), row.width()) == -kInfinity;
}

EZ_FN Verdict judge_afterstate(const Tree& tree, const Node& node) {
  if (!all_columns_proven(tree, node)) {
    return {};
  }
  Verdict verdict = {int(tree.nodes[node.first_child].proof), 0.0f, 0};
  double mass = 0.0;
  double sum = 0.0;
  for (const Node& child : tree.children(node)) {
    verdict.proof = child.proof == verdict.proof ? verdict.proof : kExact;
    verdict.moves_to_end = larger(verdict.moves_to_end, child.moves_to_end);
    mass += child.prior;
    sum += double(child.prior) * child.q();
  }
  verdict.value = float(sum / mass);
  return verdict;
}

EZ_FN Verdict judge_decision(const Tree& tree, const Node& node) {
  const Node* best = best_proven_child(tree, node);
  if (best == nullptr) {
    return {};
  }
  const bool sees_every_action = !is_drawn(tree.forest.blocks[node.kind].actions);
  if (best->proof == kWin || (sees_every_action && all_columns_proven(tree, node))) {
    return {int(best->proof), best->q(), best->moves_to_end};
  }
  return {};
}

EZ_FN void record_proof(Node& node, const Verdict& verdict) {
  node.proof = node.discount < 0.0f ? kWin + kLoss - verdict.proof : verdict.proof;
  node.value = node.mean = verdict.value;
  node.moves_to_end = verdict.moves_to_end + 1;
}

// Call as a leaf gets its answer.
EZ_FN void prove_if_terminal(Node& leaf) {
  if (leaf.discount == 0.0f) {
    const int proof = leaf.reward == 1.0f ? kWin : leaf.reward == -1.0f ? kLoss : kExact;
    record_proof(leaf, {proof, 0.0f, 0});
  }
}

// Call before a leaf is backed up. The root stays open, as its search goes on.
EZ_RARE_FN void prove_ancestors(const Tree& tree, int leaf) {
  for (int index = leaf; tree.nodes[index].proof != kUnproven;) {
    index = tree.nodes[index].parent;
    if (index == kRoot) {
      return;
    }
    Node& node = tree.nodes[index];
    const Verdict verdict =
        node.kind == kAfterstate ? judge_afterstate(tree, node) : judge_decision(tree, node);
    if (verdict.proof != kUnproven) {
      record_proof(node, verdict);
    }
  }
}

// Takes the proven losses out of the root's policy. Some other action must be left.
EZ_FN void remove_losses(const Tree& tree, float* policy) {
  const Row row = tree.root_row();
  const auto total = [&] {
    double sum = 0.0;
    for (int action = 0; action < row.width(); ++action) {
      sum += policy[action];
    }
    return sum;
  };
  bool removed = false;
  for (const Node& child : tree.children(tree.root())) {
    if (child.proof == kLoss) {
      removed = true;
      policy[child.action] = 0.0f;
    }
  }
  if (!removed) {
    return;
  }
  if (total() < 1e-30) {  // They had all the weight, so the prior must serve for the others.
    write_unvisited_shares(tree, 1.0f, policy);
    for (const Node& child : tree.children(tree.root())) {
      policy[child.action] = child.proof == kLoss ? 0.0f : larger(child.prior, 1e-30f);
    }
  }
  const double sum = total();
  for (int action = 0; action < row.width(); ++action) {
    policy[action] = float(policy[action] / sum);
  }
}

// Makes the rule's policy agree with the proofs, and returns the action to play.
template <class Rule>
EZ_RARE_FN int decide_with_proofs(const Tree& tree, float* policy) {
  const Node& root = tree.root();
  const int width = tree.root_row().width();
  const Node* best = best_proven_child(tree, root);
  const bool all_lose = best != nullptr && best->proof == kLoss && all_columns_proven(tree, root);
  if (all_lose || (best != nullptr && best->proof == kWin)) {
    const auto is_as_good = [best](const Node& child) {
      return child.proof == best->proof && child.moves_to_end == best->moves_to_end;
    };
    int count = 0;
    for (const Node& child : tree.children(root)) {
      count += is_as_good(child);
    }
    write_unvisited_shares(tree, 0.0f, policy);
    for (const Node& child : tree.children(root)) {
      policy[child.action] = is_as_good(child) ? 1.0f / float(count) : 0.0f;
    }
    return best->action;
  }

  remove_losses(tree, policy);
  const int action = Rule::choose_action(tree, policy);
  const int child = find_child(tree, root, action);
  if (action != kNone && (child == kNone || tree.nodes[child].proof != kLoss)) {
    return action;
  }
  Choice likeliest;
  for (int column = 0; column < width; ++column) {
    likeliest.offer(column, kNone, policy[column], 0.0f);
  }
  return likeliest.action;
}

}  // namespace ez
