// A node, and the edge into it.
#pragma once

#include "../math/platform.h"

namespace ez {

// Each kind of node has its own width, action set and rows in a model call. The first two are the
// kinds that the model makes.
enum Kind { kDecision, kAfterstate, kSearchRoot };
constexpr int kLeafKinds = 2;

// What the solver knows of an edge, for whoever takes it. kExact is anything between loss and win.
enum Proof { kUnproven, kLoss, kExact, kWin };

constexpr int kRoot = 0;

// One cache line. The node's logits lie in a row apart, and an action is a column of that row.
struct alignas(64) Node {
  float value;  // v, as predicted; exact once the node is proven.
  float mean;   // V, the mean of the returns from here.
  int visits;   // N; 0 until the node is backed up.
  float reward;
  float discount;

  unsigned action : 24;
  unsigned kind : 2;
  unsigned proof : 2;
  unsigned children_saved : 1;  // Only during a guess. See journal.h.
  float logit;                  // Relative to the parent's largest.
  float prior;

  int parent;
  int first_child;  // The children are a list, newest first.
  int next_sibling;

  // Unvisited actions share one completed value, so only the likeliest of them can win. That one
  // is the "fresh" action, and it stands for them all. See priors.h.
  int fresh_action;
  float fresh_logit;
  union {
    float fresh_mass;        // The sum of exp(logit - fresh_logit) over the unvisited actions.
    float fresh_prior;       // In its place, for a rule that asks for this.
    unsigned outcome_point;  // In its place at an afterstate. See outcomes.h.
    int moves_to_end;        // In its place once the node is proven, counting the edge into it.
  };
  float total_mass;  // The sum of exp(logit) over all actions; 0 until it is first needed.

  // The rule's word, which starts at 0. A rule that needs more declares a NodeData.
  union {
    int in_flight;
    float weight;
  };

  EZ_FN float q() const { return reward + discount * mean; }
};

static_assert(sizeof(Node) == 64);

}  // namespace ez
