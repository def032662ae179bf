// Finds bad numbers before they enter a tree. ez/mcts/faults.py puts the codes into words.
#pragma once

#include "batch.h"
#include "tree.h"

namespace ez {

enum Field {
  kValueField,
  kLogitsField,
  kMeanField,
  kDeviationField,
  kRewardField,
  kDiscountField,
  kNoiseField,
  kActionNoiseField,
  kCandidatesField,
  kReturnField,
};
enum Flaw { kNoFlaw, kNotANumber, kInfinite, kNegative, kAllZero };

constexpr float kLargestFloat = 3.40282347e38f;

// A fault is 0, or the field times 8 plus the flaw.
EZ_FN int fault_code(Field field, Flaw flaw) { return field * 8 + flaw; }

EZ_FN int check_number(Field field, float x, float lowest = -kLargestFloat) {
  if (x >= lowest && x <= kLargestFloat) {
    return 0;
  }
  return fault_code(field, x != x                      ? kNotANumber
                           : magnitude(x) == kInfinity ? kInfinite
                                                       : kNegative);
}

// `row` may be null, for an input that was not given.
EZ_FN int check_row(Field field, const float* row, int count, float lowest = -kLargestFloat) {
  if (row == nullptr) {
    return 0;
  }
  Ints fine = lane_indices() >= 0;
  for (int first = 0; first < count; first += kLanes) {
    const Floats block = load_some(row + first, count - first, 0.0f);
    fine &= (block >= lowest) & (block <= kLargestFloat);
  }
  int fault = 0;
  if (lane_mask(fine == 0) != 0) {
    for (int i = 0; fault == 0; ++i) {
      fault = check_number(field, row[i], lowest);
    }
  }
  return fault;
}

EZ_FN int first_fault(int earlier, int later) { return earlier != 0 ? earlier : later; }

EZ_FN int check_predictions(const Predictions& predictions, int row, int width) {
  const int fault = check_number(kValueField, *predictions.value[row]);
  if (predictions.logits.given()) {
    return first_fault(fault, check_row(kLogitsField, predictions.logits[row], width, -kInfinity));
  }
  return first_fault(first_fault(fault, check_row(kMeanField, predictions.mean[row], width)),
                     check_row(kDeviationField, predictions.deviation[row], width, 0.0f));
}

EZ_FN int check_root(const Forest& forest, const Roots& roots, int tree) {
  const int width = forest.shape.root_width;
  const int dimensions = forest.shape.model_width;
  const float lowest_noise = is_puct(forest.settings) ? 0.0f : -kLargestFloat;
  const bool sampled = forest.settings.sampler != kEveryAction;
  int fault = check_predictions(roots.predictions, tree, sampled ? dimensions : width);
  fault = first_fault(fault, check_row(kNoiseField, roots.noise[tree], width, lowest_noise));
  if (forest.settings.sampler == kGaussian) {
    const int explorers = width - forest.settings.num_policy;
    fault = first_fault(
        fault, check_row(kActionNoiseField, roots.action_noise[tree], explorers * dimensions));
    fault =
        first_fault(fault, check_row(kCandidatesField, roots.candidates[tree], width * dimensions));
  }
  return fault;
}

// Dirichlet noise is renormalised over the legal actions, so they must have some.
EZ_FN int check_noise_covers_root(const Tree& tree, const float* noise) {
  if (noise == nullptr || !is_puct(tree.settings)) {
    return 0;
  }
  for (int action = 0; action < tree.width(kRoot); ++action) {
    if (noise[action] > 0.0f && tree.logits(kRoot)[action] > -kInfinity) {
      return 0;
    }
  }
  return fault_code(kNoiseField, kAllZero);
}

// Finite rewards and values can still add up to more than a float holds, or lie too far apart.
EZ_FN int check_returns(const Tree& tree) {
  int fault = check_number(kReturnField, tree.root().mean);
  for (const Node& child : tree.children(tree.root())) {
    fault = first_fault(fault, check_number(kReturnField, 4.0f * child.q()));
  }
  return fault;
}

EZ_FN float edge_discount(const Settings& settings, const Answers& answers, int row) {
  if (answers.done.given() && *answers.done[row]) {
    return 0.0f;
  }
  return answers.discount.given() ? *answers.discount[row] : settings.discount;
}

EZ_FN int check_answer(const Forest& forest, const Answers& answers, int row) {
  const float discount = edge_discount(forest.settings, answers, row);
  const int fault = first_fault(check_number(kRewardField, *answers.reward[row]),
                                check_number(kDiscountField, discount));
  if (fault != 0 || discount == 0.0f) {
    return fault;  // Nothing follows a terminal step, so its other outputs are never read.
  }
  return check_predictions(answers.predictions, row, forest.shape.model_width);
}

// Records the first fault among a tree's answers in its status, and returns whether all are fine.
EZ_FN bool check_answers(const Tree& tree, const Answers& answers) {
  Status& status = tree.status;
  int row = status.first_row;
  for (int i = 0; i < status.num_leaves; ++i) {
    if (tree.leaves()[i].parent_slot == kNone) {
      continue;
    }
    status.fault = check_answer(tree.forest, answers, row++);
    if (status.fault != 0) {
      status.fault_simulation = status.simulations - status.num_leaves + i + 1;
      return false;
    }
  }
  return true;
}

}  // namespace ez
