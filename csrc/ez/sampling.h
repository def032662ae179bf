// Sampled actions (Hubert et al., "Learning and planning in complex action spaces", 2021). To the
// rules, a node's actions are just the positions in its row; this file gives them their meaning.
//
// Categorical nodes keep their action ids. A Gaussian root keeps its candidates. Other Gaussian
// nodes keep a mean and a deviation, and draw a candidate only when it is visited.
#pragma once

#include "batch.h"
#include "priors.h"

namespace ez {

// Gives the first `count` actions of a node equal priors, and makes the rest illegal.
EZ_FN void fill_uniform(const Tree& tree, int node, int count) {
  for (int first = 0; first < tree.width(node); first += kLanes) {
    store(tree.logits(node) + first,
          lane_indices() + first < count ? splat(0.0f) : splat(-kInfinity));
  }
}

EZ_FN void copy_floats(float* to, const float* from, int count) {
  for (int first = 0; first < count; first += kLanes) {
    store_some(to + first, count - first, load_some(from + first, count - first, 0.0f));
  }
}

struct Gaussian {
  const float* mean;
  const float* deviation;
  float scale;
};

// Writes one squashed candidate, from `given_noise` if there is any.
EZ_FN void draw_candidate(const Tree& tree, int node, int candidate, Gaussian gaussian,
                          const float* given_noise, float* action) {
  constexpr float kEdge = 0.999f;  // Keeps the inverse of tanh finite for a learner.
  const int dimensions = tree.forest.shape.model_width;
  const Stream stream(tree.header.key, Purpose::kCandidate, node);
  for (int first = 0; first < dimensions; first += kLanes) {
    const int count = dimensions - first;
    const Floats noise = given_noise != nullptr
                             ? load_some(given_noise + first, count, 0.0f)
                             : stream.normal(lane_counters(candidate * dimensions + first));
    const Floats spread = load_some(gaussian.deviation + first, count, 0.0f) * gaussian.scale;
    const Floats squashed =
        hyperbolic_tangent(load_some(gaussian.mean + first, count, 0.0f) + spread * noise);
    const Floats clipped = smaller(larger(squashed, splat(-kEdge)), splat(kEdge));
    const Floats half_low = 0.5f * load_some(tree.forest.low + first, count, 0.0f);
    const Floats half_high = 0.5f * load_some(tree.forest.high + first, count, 0.0f);
    store_some(action + first, count, (half_low + half_high) + (half_high - half_low) * clipped);
  }
}

EZ_FN void draw_root_candidates(const Tree& tree, const Roots& roots) {
  const Settings& settings = tree.settings;
  const int dimensions = tree.forest.shape.model_width;
  float* candidates = tree.samples<float>(kRoot);
  if (roots.candidates.given()) {
    copy_floats(candidates, roots.candidates[tree.index], tree.width(kRoot) * dimensions);
    return;
  }
  for (int candidate = 0; candidate < tree.width(kRoot); ++candidate) {
    const int explorer = candidate - settings.num_policy;
    const float scale = explorer >= 0 && settings.explore ? settings.explore_scale : 1.0f;
    const float* noise = explorer >= 0 && roots.action_noise.given()
                             ? roots.action_noise[tree.index] + explorer * dimensions
                             : nullptr;
    const Predictions& root = roots.predictions;
    draw_candidate(tree, kRoot, candidate,
                   {root.mean[tree.index], root.deviation[tree.index], scale}, noise,
                   candidates + candidate * dimensions);
  }
}

// Draws a node's actions with replacement. Sorted uniform numbers, made as the running sums of
// exponential ones, place all the draws in one pass over the logits, in order of action id.
EZ_FN void draw_categorical(const Tree& tree, int node, const float* logits,
                            const unsigned char* legal) {
  const int num_actions = tree.forest.shape.model_width;
  const int num_samples = tree.width(node);
  int* ids = tree.samples<int>(node);
  float* row = tree.logits(node);
  fill_uniform(tree, node, 0);
  ids[0] = 0;

  Floats largest_lanes = splat(-kInfinity);
  for (int first = 0; first < num_actions; first += kLanes) {
    largest_lanes = larger(largest_lanes, load_legal(logits, legal, first, num_actions));
  }
  const float largest = largest_lane(largest_lanes);
  const auto weights = [&](int first) {
    return exponential(load_legal(logits, legal, first, num_actions) - largest);
  };
  const Stream stream(tree.header.key, Purpose::kCandidate, node);
  const auto gap = [&](int index) { return -logarithm(stream.uniforms(unsigned(index)).first); };

  int distinct = 0;
  if (largest > -kInfinity) {
    double mass = 0.0;
    for (int first = 0; first < num_actions; first += kLanes) {
      mass += sum_of_lanes(weights(first));
    }
    double span = 0.0;
    for (int index = 0; index <= num_samples; ++index) {
      span += gap(index);
    }

    int drawn = 0;
    double target = gap(0) * mass / span;
    double passed = 0.0;
    int action = 0;
    for (int first = 0; first < num_actions && drawn < num_samples; first += kLanes) {
      const Floats block = weights(first);
      const double block_end = passed + sum_of_lanes(block);
      for (; drawn < num_samples && target < block_end; target += gap(++drawn) * mass / span) {
        double reached = passed;
        for (int i = 0; i < kLanes && reached <= target; ++i) {
          reached += lane(block, i);
          action = lane(block, i) > 0.0f ? first + i : action;
        }
        if (distinct == 0 || ids[distinct - 1] != action) {
          ids[distinct] = action;
          row[distinct++] = 0.0f;
        }
        row[distinct - 1] += 1.0f;
      }
      passed = block_end;
    }
  }
  for (int i = 0; i < num_samples; ++i) {
    if (i < distinct) {
      row[i] = logarithm(row[i]);
    } else {
      ids[i] = ids[0];
    }
  }
}

// Gives a node its actions and their logits, from one row of the model's predictions.
EZ_FN void set_actions(const Tree& tree, int node, const Predictions& predictions, int row) {
  if (tree.settings.sampler == kEveryAction) {
    copy_legal(tree.logits(node), predictions.logits[row], predictions.legal[row],
               tree.width(node));
  } else if (tree.settings.sampler == kCategorical) {
    draw_categorical(tree, node, predictions.logits[row], predictions.legal[row]);
  } else {
    fill_uniform(tree, node, tree.width(node));
    if (node != kRoot) {
      const int dimensions = tree.forest.shape.model_width;
      copy_floats(tree.samples<float>(node), predictions.mean[row], dimensions);
      copy_floats(tree.samples<float>(node) + dimensions, predictions.deviation[row], dimensions);
    }
  }
  centre_logits(tree, node);
}

// Writes what the model or the environment calls a node's action, into row `row` of `ids` or, for
// Gaussian candidates, of `reals`.
EZ_FN void write_action(const Tree& tree, int node, int action, int64* ids, float* reals,
                        int64 row) {
  const int dimensions = tree.forest.shape.model_width;
  if (tree.settings.sampler == kEveryAction) {
    ids[row] = action;
  } else if (tree.settings.sampler == kCategorical) {
    ids[row] = tree.samples<int>(node)[action];
  } else if (node == kRoot) {
    const float* candidate = tree.samples<float>(kRoot) + action * dimensions;
    copy_floats(reals + row * dimensions, candidate, dimensions);
  } else {
    const float* kept = tree.samples<float>(node);
    draw_candidate(tree, node, action, {kept, kept + dimensions, 1.0f}, nullptr,
                   reals + row * dimensions);
  }
}

}  // namespace ez
