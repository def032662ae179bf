// The bodies of the CUDA kernels: a search whose model calls have shapes fixed in advance. Each
// tree has `width` rows in a call, and nothing is reported to the host until the end. A tree with a
// fault stands still, so bad numbers never steer a walk.
#pragma once

#include "choose.h"
#include "finish.h"
#include "start.h"

namespace ez {

struct FixedCall {
  const int64* live_tree;  // A tree whose root has a legal action.
  int64 width;
};

template <class Rule>
EZ_FN void lockstep_choose(const Tree& tree, const Requests& requests, const FixedCall& call) {
  Status& status = tree.status;
  const int first_row = tree.index * int(call.width);
  int used = 0;
  if (status.fault == 0 && has_budget(tree)) {
    Rule::choose_leaves(tree);
    status.first_row[kDecision] = first_row;
    used = status.unanswered = status.num_requests;
    list_requests(tree, requests);
    if (used == 0) {
      back_up_leaves<Rule>(tree);
    }
  }

  // The model must never see a terminal state or an illegal action, so idle rows ask a live root.
  const Tree live(tree.forest, int(*call.live_tree));
  for (int i = used; i < call.width; ++i) {
    write_request(live, {kNone, kRoot, live.index, live.root().action, kDecision}, requests,
                  first_row + i);
  }
}

template <class Rule>
EZ_FN void lockstep_backup(const Tree& tree, const Answers& answers) {
  if (tree.status.fault == 0 && check_answers(tree, answers) && take_answers(tree, answers)) {
    back_up_leaves<Rule>(tree);
  }
}

}  // namespace ez
