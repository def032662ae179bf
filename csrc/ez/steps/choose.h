// Before a model call: each tree chooses its leaves, and lists the steps that they need.
#pragma once

#include "speculate.h"

namespace ez {

EZ_FN bool has_budget(const Tree& tree) {
  return tree.status.num_legal > 0 && tree.status.simulations < tree.header.budget;
}

// Simulations that end on closed nodes, or whose answers are stored, need no model. So the tree
// runs on until one does, or until its budget or its time is spent.
template <class Rule, class IsLate>
EZ_INLINE_FN void choose_until_request(const Tree& tree, IsLate is_late) {
  const bool speculates = tree.settings.speculate != 0;
  while (has_budget(tree)) {
    Rule::choose_leaves(tree);
    if (speculates) {
      tree.header.unused_answers -= take_stored_answers(tree, 0);
    }
    if (tree.status.num_requests > 0 || tree.status.num_leaves == 0) {
      break;
    }
    back_up_leaves<Rule>(tree);
    if (is_late(tree.forest)) {
      break;
    }
  }
  if (speculates && tree.status.num_requests > 0) {
    add_guesses<Rule>(tree);
  }
}

EZ_INLINE_FN void write_request(const Tree& tree, const Request& request, const Requests& requests,
                                int64 row) {
  const Forest& forest = tree.forest;
  if (requests.row != nullptr) {
    requests.row[row] = tree.index;
  }
  requests.parent[row] = request.parent_slot;
  char* action = requests.action + row * forest.action_bytes_into(requests.kind);
  if (!forest.settings.chance && forest.blocks[kSearchRoot].actions.set == kEveryAction) {
    write_id(request.action, action);  // Reading the parent would pull the tree into the cache.
  } else {
    write_action(tree, request.parent, request.action, action);
  }
}

// Writes the tree's requests of one kind, from its first row on.
EZ_INLINE_FN void list_requests(const Tree& tree, const Requests& requests) {
  const Request* own = tree.requests();
  const int count = tree.status.num_requests;
  int64 row = tree.status.first_row[requests.kind];
  for (int i = 0; i < count; ++i) {
    if (int(own[i].kind) == requests.kind) {
      write_request(tree, own[i], requests, row++);
    }
  }
}

// Takes back the simulations in flight, so that a search that has been stopped can be kept.
template <class Rule>
EZ_FN void withdraw_leaves(const Tree& tree) {
  Status& status = tree.status;
  while (status.num_leaves > 0) {
    const int leaf = tree.leaves()[--status.num_leaves];
    Rule::withdraw(tree, leaf);
    if (tree.nodes[leaf].visits == 0) {
      detach_newest_child(tree, tree.nodes[leaf].parent);
      tree.header.num_nodes -= 1;
    }
    status.simulations -= 1;
  }
  status.num_requests = status.unanswered = 0;
}

}  // namespace ez
