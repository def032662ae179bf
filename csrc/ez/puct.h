// PUCT (Schrittwieser et al., "Mastering Atari, Go, chess and shogi by planning with a learned
// model", 2020). Simulations in flight count as visits but carry no value, as in WU-UCT.
#pragma once

#include "walk.h"

namespace ez {

// Fills `shares` with the root's noise, up to a factor, and returns their sum.
EZ_FN float draw_dirichlet(const Tree& tree, const float* given_noise, float* shares) {
  const int width = tree.width(kRoot);
  const bool draws = given_noise == nullptr;
  for (int first = 0; first < width; first += kLanes) {
    const Floats share =
        draws ? log_gamma_draw(tree.header.key, lane_counters(first), tree.settings.dirichlet_alpha)
              : load_some(given_noise + first, width - first, 0.0f);
    const Ints legal = load(tree.logits(kRoot) + first) > -kInfinity;
    store(shares + first, legal ? share : splat(draws ? -kInfinity : 0.0f));
  }

  const float largest = largest_logit(shares, width);
  Floats sum = splat(0.0f);
  for (int first = 0; first < width; first += kLanes) {
    const Floats share = load(shares + first);
    const Floats scaled = draws ? exponential(share - largest) : share / largest;
    store(shares + first, scaled);
    sum += scaled;
  }
  return sum_of_lanes(sum);
}

template <Variant kVariant>
struct Puct {
  static constexpr bool kCountsInFlight = true;
  static constexpr bool kMctx = kVariant == Variant::kMctx;

  // The mean Q at the last node of this descent, from which EfficientZero values unvisited actions.
  float mean_q = 0.0f;

  EZ_FN Choice select(const Tree& tree, const Node& node) {
    const Settings& settings = tree.settings;
    MinMax range = {node.mean, node.mean};
    float q_sum = 0.0f;
    int num_valued = 0;
    int total = kMctx ? node.visits + node.in_flight : 0;
    for (const Node& child : tree.children(node)) {
      if (!kMctx) {
        total += child.visits + child.in_flight;
      }
      if (child.visits > 0) {
        range.include(child.q());
        q_sum += child.q();
        num_valued += 1;
      }
    }

    const Normaliser normalise =
        kMctx ? range.within_node() : tree.header.bounds.across_tree(settings.min_max_delta);
    float unvalued = 0.0f;
    if (!kMctx) {
      if (node.parent == kNone) {
        mean_q = q_sum / float(larger(num_valued, 1));
      } else {
        mean_q = ((node.discount < 0.0f ? -mean_q : mean_q) + q_sum) / float(1 + num_valued);
      }
      unvalued = normalise(mean_q);
    }

    const float growth = logarithm((float(total) + settings.c_base + 1.0f) / settings.c_base);
    const float bonus = square_root(float(total)) * (settings.c_init + growth);
    Choice choice;
    choice.offer_fresh(node, unvalued + prior_of(node, node.fresh_logit) * bonus);
    for (const Node& child : tree.children(node)) {
      const float value = child.visits > 0 ? normalise(child.q()) : unvalued;
      const float count = float(1 + child.visits + child.in_flight);
      choice.offer_child(tree, child, value + child.prior * bonus / count);
    }
    return choice;
  }

  static EZ_FN void observe(const Tree& tree, Node& node, float) {
    node.in_flight = 0;  // The whole call is backed up before the next descent.
    if (!kMctx && node.parent != kNone) {
      tree.header.bounds.include(node.q());
    }
  }

  // Mixes Dirichlet noise into the root's prior.
  static EZ_FN void shape_prior(const Tree& tree, const float* given_noise) {
    const Settings& settings = tree.settings;
    const float fraction = settings.dirichlet_fraction;
    const bool has_noise = given_noise != nullptr || draws_root_noise(settings);
    if (!has_noise || fraction == 0.0f || settings.num_simulations == 0) {
      return;
    }
    float* shares = tree.root_noise();
    const float noise_scale = fraction / draw_dirichlet(tree, given_noise, shares);
    const float prior_scale = (1.0f - fraction) / tree.root().total_mass;

    float* row = tree.logits(kRoot);
    for (int first = 0; first < tree.width(kRoot); first += kLanes) {
      const Floats logits = load(row + first);
      const Floats mixed = exponential(logits) * prior_scale + load(shares + first) * noise_scale;
      const Floats mixed_logits = logarithm(larger(mixed, splat(kSmallestNormal)));
      store(row + first, logits > -kInfinity ? mixed_logits : logits);
    }
    centre_logits(tree, kRoot);
    weigh_root(tree);
  }

  static EZ_FN void prepare(const Tree&, const float*) {}

  static EZ_FN void choose_leaves(const Tree& tree) {
    const int limit = tree.settings.leaves_per_call;
    const int wanted = smaller(limit, tree.settings.num_simulations - tree.status.simulations);
    int meetings = 0;
    while (tree.status.num_leaves < wanted && meetings < limit) {
      Place place = {kRoot, 0};
      const bool made = descend<Puct>(tree, place);
      if (made || tree.nodes[place.node].visits > 0) {
        enqueue_leaf(tree, place);
      } else {
        meetings += 1;  // Its counts stay on the path, so that the next descent turns elsewhere.
      }
      if (tree.status.num_leaves < wanted) {
        add_in_flight(tree, place.node);
      }
    }
  }

  static EZ_FN int decide(const Tree& tree, float* policy) {
    const Node& root = tree.root();
    const bool searched = root.first_child != kNone;
    int total = 0;
    Choice best;
    for (const Node& child : tree.children(root)) {
      total += child.visits;
      best.offer_child(tree, child, float(child.visits));
    }
    best.offer_fresh(root, 0.0f);

    write_unvisited_shares(tree, searched ? 0.0f : 1.0f / root.total_mass, policy);
    for (const Node& child : tree.children(root)) {
      policy[child.action] = float(child.visits) / float(total);
    }

    const float temperature = tree.settings.temperature;
    if (!tree.settings.explore || temperature == 0.0f) {
      return best.action;
    }
    // The Gumbel-max trick on logarithms, which are at most 0 and so cannot overflow upward.
    const Stream stream(tree.header.key, Purpose::kActionChoice);
    const float largest = logarithm(policy[best.action]);
    Choice drawn;
    for (int action = 0; action < tree.width(kRoot); ++action) {
      if (policy[action] >= kSmallestNormal) {
        const float sharpened = (logarithm(policy[action]) - largest) / temperature;
        drawn.offer(action, kNone, sharpened + stream.gumbel(unsigned(action)), 0.0f);
      }
    }
    return drawn.action;
  }
};

}  // namespace ez
