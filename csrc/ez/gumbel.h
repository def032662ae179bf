// Gumbel search (Danihelka et al., "Policy improvement by planning with Gumbel", 2022): sequential
// halving at the root, and below it the action whose visits lag most behind the improved policy.
#pragma once

#include "completed_q.h"
#include "halving.h"
#include "walk.h"

namespace ez {

// The paper's sigma, for the actions of one node.
template <Variant kVariant>
struct Sigma {
  CompletedQ completed;
  Normaliser normalise;
  float scale;

  EZ_FN Sigma(const Tree& tree, const Node& node) : completed(complete_q<kVariant>(tree, node)) {
    const Settings& settings = tree.settings;
    scale = (settings.c_visit + float(completed.most_visits)) * settings.c_scale;
    if (kVariant == Variant::kEfficientZero) {
      normalise = tree.header.bounds.across_tree(settings.min_max_delta);
      return;
    }
    // With chance nodes, rows are wide enough for outcomes too, so the root tells the actions.
    const int num_actions = tree.width(settings.chance ? kRoot : tree.index_of(node));
    MinMax range = completed.visited_q;
    if (completed.num_children < num_actions) {
      range.include(completed.mixed);
    }
    normalise = range.within_node();
  }

  EZ_FN float visited(const Node& child) const { return scale * normalise(child.q()); }
  EZ_FN float unvisited() const { return scale * normalise(completed.mixed); }
};

// softmax(logits + sigma), up to the factor `total`. Each child's share is left in its `weight`.
struct ImprovedPolicy {
  float fresh;
  float total;
};

template <Variant kVariant>
EZ_FN ImprovedPolicy improve_policy(const Tree& tree, const Node& node,
                                    const Sigma<kVariant>& sigma) {
  const float fresh_logit = node.fresh_logit + sigma.unvisited();
  float largest = fresh_logit;
  for (Node& child : tree.children(node)) {
    child.weight = child.logit + sigma.visited(child);
    largest = larger(largest, child.weight);
  }
  const float fresh = exponential(fresh_logit - largest);
  float total = fresh * node.fresh_mass;
  for (Node& child : tree.children(node)) {
    child.weight = exponential(child.weight - largest);
    total += child.weight;
  }
  return {fresh, total};
}

// Fills the root's row of noise, and returns it.
EZ_FN const float* draw_gumbel(const Tree& tree, const float* given_noise) {
  const Stream stream(tree.header.key, Purpose::kRootNoise);
  const int width = tree.width(kRoot);
  float* noise = tree.root_noise();
  for (int first = 0; first < width; first += kLanes) {
    if (given_noise != nullptr) {
      store(noise + first, load_some(given_noise + first, width - first, 0.0f));
    } else {
      const bool draws = draws_root_noise(tree.settings);
      store(noise + first, draws ? stream.gumbel(lane_counters(first)) : splat(0.0f));
    }
  }
  return noise;
}

EZ_FN bool ranks_higher(const Contender& a, const Contender& b) {
  if (a.score != b.score) {
    return a.score > b.score;
  }
  return a.logit != b.logit ? a.logit > b.logit : a.action < b.action;
}

// Puts `newcomer` in its place among the sorted `ranking[0, count)`, which grows by one.
EZ_FN void insert_ranked(Contender* ranking, int count, Contender newcomer) {
  int place = count;
  for (; place > 0 && ranks_higher(newcomer, ranking[place - 1]); --place) {
    ranking[place] = ranking[place - 1];
  }
  ranking[place] = newcomer;
}

template <Variant kVariant>
struct Gumbel {
  static constexpr bool kCountsInFlight = false;  // A round visits disjoint subtrees.
  static constexpr bool kMctx = kVariant == Variant::kMctx;

  EZ_FN Choice select(const Tree& tree, const Node& node) const {
    const Sigma<kVariant> sigma(tree, node);
    const ImprovedPolicy policy = improve_policy(tree, node, sigma);

    // The score pi'(a) - n(a) / (1 + count), multiplied by the policy's total.
    const int count = kMctx ? sigma.completed.total_visits : node.visits;
    const float per_visit = policy.total / float(1 + count);
    Choice choice;
    choice.offer_fresh(node, policy.fresh);
    for (const Node& child : tree.children(node)) {
      choice.offer_child(tree, child, child.weight - float(child.visits) * per_visit);
    }
    return choice;
  }

  static EZ_FN void observe(const Tree& tree, const Node& node, float g) {
    if (!kMctx) {
      const bool at_root = node.parent == kNone;
      tree.header.bounds.include(at_root ? tree.settings.discount * g
                                         : node.reward + node.discount * g);
    }
  }

  static EZ_FN void shape_prior(const Tree&, const float*) {}

  // Finds the contenders: the m best unvisited actions by noisy logit, and any that a reused root
  // has visited already. No other action can win a place in the first round.
  static EZ_FN void prepare(const Tree& tree, const float* given_noise) {
    const Settings& settings = tree.settings;
    const int considered = smaller(settings.num_top_actions, tree.status.num_legal);
    const int width = tree.width(kRoot);
    const float* noise = draw_gumbel(tree, given_noise);
    Contender* ranking = tree.contenders();

    int count = 0;
    float to_beat = -kInfinity;
    for (int first = 0; first < width; first += kLanes) {
      const Floats logits = load(tree.logits(kRoot) + first);
      const Floats noisy = logits + load(noise + first);
      unsigned hopefuls = lane_mask((logits > -kInfinity) & (noisy >= to_beat));
      for (; hopefuls != 0; hopefuls &= hopefuls - 1) {
        const int i = lowest_bit(hopefuls);
        const float score = lane(noisy, i);
        const Contender newcomer = {first + i, kNone, lane(logits, i), score, score};
        if (count < considered) {
          insert_ranked(ranking, count++, newcomer);
        } else if (ranks_higher(newcomer, ranking[count - 1])) {
          insert_ranked(ranking, count - 1, newcomer);
        }
      }
      to_beat = count == considered ? ranking[count - 1].score : -kInfinity;
    }

    for (const Node& child : tree.children(tree.root())) {
      const float noisy = child.logit + noise[child.action];
      insert_ranked(ranking, count++,
                    {child.action, tree.index_of(child), child.logit, noisy, noisy});
    }
    tree.header.schedule = Halving<kVariant>::begin(considered, settings.num_simulations);
    tree.header.schedule.eligible = count;
  }

  // Sorts contenders [first, last) by noise + logit + sigma.
  static EZ_FN void rank(const Tree& tree, int first, int last) {
    const Sigma<kVariant> sigma(tree, tree.root());
    Contender* ranking = tree.contenders() + first;
    for (int i = 0; i < last - first; ++i) {
      Contender contender = ranking[i];
      const bool visited = contender.node != kNone;
      contender.score = contender.noisy_logit +
                        (visited ? sigma.visited(tree.nodes[contender.node]) : sigma.unvisited());
      insert_ranked(ranking, i, contender);
    }
  }

  static EZ_FN void choose_leaves(const Tree& tree) {
    Schedule& schedule = tree.header.schedule;
    const bool halved = Halving<kVariant>::turn_round(schedule, tree.settings.num_simulations);
    const int count =
        Halving<kVariant>::call_size(schedule, tree.settings, tree.status.simulations);

    // mctx ranks before every pick, but that cannot matter when this call takes all who are left.
    if (kMctx ? schedule.position + count < schedule.eligible : halved) {
      rank(tree, schedule.position, schedule.eligible);
    }
    for (int i = 0; i < count; ++i) {
      Contender& contender = tree.contenders()[schedule.position++];
      if (contender.node == kNone) {
        contender.node = add_child(tree, kRoot, contender.action);
      }
      Place place = {contender.node, 1};
      descend<Gumbel>(tree, place);
      enqueue_leaf(tree, place);
    }
  }

  static EZ_FN int decide(const Tree& tree, float* policy) {
    const Node& root = tree.root();
    const ImprovedPolicy improved = improve_policy(tree, root, Sigma<kVariant>(tree, root));
    write_unvisited_shares(tree, improved.fresh / improved.total, policy);
    for (const Node& child : tree.children(root)) {
      policy[child.action] = child.weight / improved.total;
    }

    // mctx takes the best of the last round, even a partial one; EfficientZero, of the last phase.
    const Schedule& schedule = tree.header.schedule;
    const int spent = tree.status.simulations;
    const int finalists = kMctx ? schedule.position : smaller(schedule.width, spent);
    rank(tree, 0, spent == 0 ? schedule.eligible : finalists);
    return tree.contenders()[0].action;
  }
};

}  // namespace ez
