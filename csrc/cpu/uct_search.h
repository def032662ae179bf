// UCT on a simulator written in C++, with uniform priors and rollouts. A simulator is a class whose
// copies are snapshots, with:
//
//   int num_actions() const
//   int list_legal(int* actions) const    writes the legal actions and returns their number
//   ez::Transition step(int action)
//
// examples/04_connect_four/ has one.
#pragma once

#include <algorithm>
#include <vector>

#include "uct_tree.h"

namespace ez {

struct Transition {
  float reward = 0.0f;  // The mover's.
  bool done = false;
  bool switch_player = false;  // The opponent moves next.
};

namespace cpu {

inline float discount_after(const Transition& transition, const UctSettings& settings) {
  if (transition.done) {
    return 0.0f;
  }
  return transition.switch_player ? -settings.discount : settings.discount;
}

// The return of random play, for whoever moves first. `actions` is scratch, [A].
template <class Simulator>
float roll_out(Simulator simulator, const UctSettings& settings, Stream stream, int* actions) {
  float total = 0.0f;
  float weight = 1.0f;
  for (int step = 0; step < settings.rollout_steps && weight != 0.0f; ++step) {
    const int num_legal = simulator.list_legal(actions);
    if (num_legal == 0) {
      break;
    }
    const int drawn = int(stream.uniforms(unsigned(step)).first * float(num_legal));
    const Transition transition = simulator.step(actions[drawn]);
    total += weight * transition.reward;
    weight *= discount_after(transition, settings);
  }
  return total;
}

}  // namespace cpu

// Throws std::invalid_argument for a setting out of range, or for a reward that is not finite.
template <class Simulator>
UctResult uct_search(const Simulator& root, const UctSettings& settings, uint64 seed) {
  const int num_actions = root.num_actions();
  cpu::UctTree::bytes_needed(settings, num_actions);  // Checks them before anything is allocated.
  std::vector<int> actions(num_actions);
  std::vector<float> logits(num_actions);
  const auto uniform_prior = [&](const Simulator& simulator) {
    std::fill(logits.begin(), logits.end(), -kInfinity);
    const int num_legal = simulator.list_legal(actions.data());
    for (int i = 0; i < num_legal; ++i) {
      logits.at(actions[i]) = 0.0f;
    }
    return logits.data();
  };

  cpu::UctTree tree(settings, num_actions, uniform_prior(root), seed);
  std::vector<Simulator> snapshots;  // By node.
  snapshots.reserve(settings.num_simulations + 1);
  snapshots.push_back(root);

  while (tree.has_budget()) {
    const cpu::Simulation simulation = tree.begin();
    bool ended = simulation.ended;
    if (simulation.parent != kNone) {
      Simulator& leaf = snapshots.emplace_back(snapshots[simulation.parent]);
      const Transition transition = leaf.step(simulation.action);
      const float discount = cpu::discount_after(transition, settings);
      ended = discount == 0.0f;
      tree.expand(simulation.node, transition.reward, discount,
                  ended ? nullptr : uniform_prior(leaf));
    }
    const Stream stream(tree.view().header.key, Purpose::kActionChoice, simulation.index);
    const Simulator& leaf = snapshots[simulation.node];
    tree.finish(simulation.node,
                ended ? 0.0f : cpu::roll_out(leaf, settings, stream, actions.data()));
  }
  return tree.result();
}

}  // namespace ez
