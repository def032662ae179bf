// The storage of a batch of trees: one block of memory, which the caller owns.
#pragma once

#include "lanes.h"
#include "min_max.h"
#include "random.h"

namespace ez {

enum class Variant { kMctx, kEfficientZero };
enum RuleId { kGumbelMctx, kGumbelEfficientZero, kPuctMctx, kPuctEfficientZero };
enum SamplerId { kEveryAction, kGaussian, kCategorical };

// The search classes in ez/mcts/searches.py explain these.
struct Settings {
  int rule;
  int num_simulations;
  int max_depth;
  int leaves_per_call;
  float discount;
  float min_max_delta;
  int explore;

  int num_top_actions;
  float c_visit;
  float c_scale;

  float c_init;
  float c_base;
  float dirichlet_alpha;
  float dirichlet_fraction;
  float temperature;

  int sampler;
  int num_policy;
  float explore_scale;

  int chance;  // Whether the nodes at odd depths are afterstates.
};

EZ_FN bool is_puct(const Settings& settings) {
  return settings.rule == kPuctMctx || settings.rule == kPuctEfficientZero;
}

// Gaussian candidates are random already.
EZ_FN bool draws_root_noise(const Settings& settings) {
  return settings.explore && settings.sampler != kGaussian;
}

struct Shape {
  int num_trees;
  int model_width;     // Logits, or action dimensions, in a row from the model.
  int root_width;      // Actions or candidates of a root.
  int leaf_width;      // The same for every other node.
  int max_nodes;       // Per tree.
  int max_contenders;  // Root actions that sequential halving may have to rank.
};

// A node and the edge into it, in one cache line. Its logits lie in a row apart.
struct alignas(64) Node {
  float value;  // v, as predicted.
  float mean;   // V, the mean of the returns from here.
  int visits;   // N; 0 until the model has answered.
  float reward;
  float discount;

  int action;
  float logit;  // Relative to the parent's largest.
  float prior;

  int parent;
  int first_child;  // The children are a list, newest first.
  int next_sibling;

  // Unvisited actions share one completed value, so only the likeliest of them can win. That one
  // is the "fresh" action, and it stands for them all. See priors.h.
  int fresh_action;
  float fresh_logit;
  float fresh_mass;  // The sum of exp(logit - fresh_logit) over the unvisited actions.
  float total_mass;  // The sum of exp(logit) over all actions; 0 until it is first needed.

  union {
    int in_flight;  // For rules that count the simulations now passing through.
    float weight;   // Scratch for the others.
  };

  EZ_FN float q() const { return reward + discount * mean; }
};

// A simulation that has been chosen and is not yet backed up.
struct Leaf {
  int node;
  int depth;
  int action;
  int parent_slot;  // kNone if it ended on a closed node and needs no model.
};

// A root action in sequential halving.
struct Contender {
  int action;
  int node;  // kNone until it is visited.
  float logit;
  float noisy_logit;
  float score;
};

// How far a root has come in sequential halving.
struct Schedule {
  int considered;   // m
  int width;        // Simulations in a round of this phase.
  int eligible;     // Contenders that may take part in this round.
  int position;     // Simulations of this round that have been chosen.
  int rounds_left;  // In this phase, with this round.
};

struct alignas(64) TreeHeader {
  Key key;
  MinMax bounds;
  int num_nodes;
  Schedule schedule;
};

// The part of a tree that launchers read. It is kept apart so that they need not touch the trees.
struct Status {
  int num_legal;     // At the root.
  int simulations;   // Chosen so far, with those in flight.
  int num_leaves;    // In flight.
  int num_requests;  // Of those, the ones that need the model.
  int first_row;     // Of the requests in the model call.
  int fault;         // See checks.h; 0 if there is none.
  int fault_simulation;
};

// Where each array starts, in bytes. The first three are offsets into the memory, and the rest into
// one tree's part of it. The statuses come first.
struct Layout {
  int64 leaves;
  int64 trees;
  int64 size;

  int64 contenders;
  int64 root_logits;
  int64 root_noise;
  int64 root_samples;
  int64 slots;
  int64 nodes;
  int64 leaf_samples;
  int64 leaf_logits;  // Last, so that chance nodes can widen it.
  int64 tree_size;

  int leaf_stride;    // Floats in a leaf's row of logits.
  int sample_stride;  // Words that a sampler keeps for a leaf.
};

struct Forest {
  Settings settings;
  Shape shape;
  Layout layout;
  char* memory;       // layout.size bytes, aligned to 64.
  const float* low;   // [D] bounds of Gaussian actions.
  const float* high;  // [D]

  EZ_FN Status& status(int tree) const { return reinterpret_cast<Status*>(memory)[tree]; }
};

EZ_FN Layout plan_layout(const Settings& settings, const Shape& shape) {
  Layout layout = {};
  int64 end = 0;
  const auto reserve = [&end](int64 count, int64 item_size, int64 alignment) {
    const int64 start = round_up(end, alignment);
    end = start + count * item_size;
    return start;
  };

  int64 root_sample_words = 0;
  if (settings.sampler == kGaussian) {
    root_sample_words = int64(shape.root_width) * shape.model_width;
    layout.sample_stride = 2 * shape.model_width;
  } else if (settings.sampler == kCategorical) {
    root_sample_words = shape.root_width;
    layout.sample_stride = shape.leaf_width;
  }
  layout.leaf_stride = round_up(shape.leaf_width, kRowBlock);
  const int root_stride = round_up(shape.root_width, kRowBlock);

  reserve(1, sizeof(TreeHeader), 64);
  layout.contenders = reserve(shape.max_contenders, sizeof(Contender), 4);
  layout.root_logits = reserve(root_stride, 4, 32);
  layout.root_noise = reserve(root_stride, 4, 32);
  layout.root_samples = reserve(root_sample_words, 4, 4);
  layout.slots = reserve(shape.max_nodes, 4, 4);
  layout.nodes = reserve(shape.max_nodes, sizeof(Node), 64);
  layout.leaf_samples = reserve(int64(shape.max_nodes - 1) * layout.sample_stride, 4, 4);
  layout.leaf_logits = reserve(int64(shape.max_nodes - 1) * layout.leaf_stride, 4, 32);
  layout.tree_size = round_up(end, int64(64));

  end = 0;
  reserve(shape.num_trees, sizeof(Status), 64);
  layout.leaves = reserve(int64(shape.num_trees) * settings.leaves_per_call, sizeof(Leaf), 64);
  layout.trees = reserve(shape.num_trees, layout.tree_size, 64);
  layout.size = end;
  return layout;
}

}  // namespace ez
