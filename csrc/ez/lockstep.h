// The bodies of the CUDA kernels: a search whose model calls have shapes fixed in advance. Each
// tree has `width` rows in a call, and nothing is reported to the host until the end. A tree with a
// fault stands still, so bad numbers never steer a walk.
#pragma once

#include "rules.h"
#include "search.h"

namespace ez {

struct FixedCall {
  const int64* live_tree;  // A tree whose root has a legal action.
  int64 width;
};

EZ_FN void lockstep_start(const Forest& forest, const Roots& roots, int index) {
  with_rule(forest.settings,
            [&](auto rule) { start_tree<decltype(rule)>(Tree(forest, index), roots, nullptr); });
}

EZ_FN void lockstep_traverse(const Forest& forest, const Requests& requests, const FixedCall& call,
                             int index) {
  const Tree tree(forest, index);
  const int first_row = index * int(call.width);
  int used = 0;
  if (tree.status.fault == 0) {
    with_rule(forest.settings, [&](auto rule) { choose_next<decltype(rule)>(tree); });
    tree.status.first_row = first_row;
    list_requests(tree, requests);
    used = tree.status.num_requests;
  }

  // The model must never see a terminal state or an illegal action, so idle rows ask a live root.
  const Tree live(forest, int(*call.live_tree));
  for (int i = used; i < call.width; ++i) {
    const Leaf idle = {kNone, 1, live.root().action, live.index};
    write_request(live, kRoot, idle, requests, first_row + i);
  }
}

EZ_FN void lockstep_backup(const Forest& forest, const Answers& answers, int index) {
  const Tree tree(forest, index);
  if (tree.status.fault == 0 && check_answers(tree, answers)) {
    with_rule(forest.settings, [&](auto rule) { take_answers<decltype(rule)>(tree, answers); });
  }
}

EZ_FN void lockstep_finish(const Forest& forest, const Results& results, int index) {
  with_rule(forest.settings,
            [&](auto rule) { summarise<decltype(rule)>(Tree(forest, index), results); });
}

}  // namespace ez
