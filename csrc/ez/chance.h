// Chance nodes (Antonoglou et al., "Planning in stochastic environments with a learned model",
// 2022). Visits follow the probabilities without any random draw.
#pragma once

#include "priors.h"

namespace ez {

EZ_FN bool is_afterstate(const Settings& settings, int depth) {
  return settings.chance && depth % 2 == 1;
}

template <class Rule>
EZ_FN Choice select_outcome(const Tree& tree, const Node& node) {
  Choice choice;
  for (const Node& child : tree.children(node)) {
    const int count = child.visits + (Rule::kCountsInFlight ? child.in_flight : 0);
    choice.offer_child(tree, child, child.prior / float(1 + count));
  }
  choice.offer_fresh(node, prior_of(node, node.fresh_logit));
  return choice;
}

}  // namespace ez
