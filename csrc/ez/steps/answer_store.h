// The answers that the model has given to one tree's guesses, found by parent and action.
#pragma once

#include "../actions/action_sets.h"
#include "checks.h"

namespace ez {

// A hash table with linear probing. Nothing is removed, and it has room for every row of a search.
class AnswerStore {
 public:
  EZ_FN AnswerStore(const Tree& tree, int kind)
      : tree_(tree), kind_(kind), block_(tree.forest.blocks[kind]) {}

  EZ_FN void clear() const {
    count() = 0;
    for (int i = 0; i < block_.num_buckets; ++i) {
      buckets()[i] = kNone;
    }
  }

  // The answer has passed check_answer.
  EZ_FN void put(const Request& request, const Answers& answers, int row) const {
    const Predictions& predictions = answers.predictions;
    const int64 action = action_key(request);
    bucket(request.parent_slot, action) = count();
    StoredAnswer& stored = entry(count()++) = {action,
                                               request.parent_slot,
                                               answers.first_slot + row,
                                               answers.reward.at(row),
                                               edge_discount(tree_.settings, answers, row),
                                               predictions.value.at(row)};
    float* numbers = reinterpret_cast<float*>(&stored + 1);
    const int width = block_.actions.model_width;
    if (block_.actions.set == kGaussian) {
      copy_floats(numbers, predictions.mean[row], width);
      copy_floats(numbers + width, predictions.deviation[row], width);
      return;
    }
    for (int first = 0; first < width; first += kLanes) {
      store_some(numbers + first, width - first,
                 load_legal(predictions.logits[row], predictions.legal[row], first, width));
    }
    if (block_.actions.set == kGiven) {
      copy_bytes(numbers + width, predictions.candidates[row], width * block_.actions.action_bytes);
    }
  }

  // One row of answers, or none if the model has not been asked.
  EZ_FN Answers find(const Request& request) const {
    Answers answers = {};
    const int found =
        block_.memory == nullptr ? kNone : bucket(request.parent_slot, action_key(request));
    if (found == kNone) {
      return answers;
    }
    const StoredAnswer& stored = entry(found);
    const float* numbers = reinterpret_cast<const float*>(&stored + 1);
    const float* more = numbers + block_.actions.model_width;
    answers.kind = kind_;
    answers.count = 1;
    answers.first_slot = stored.slot;
    answers.reward.data = &stored.reward;
    answers.discount.data = &stored.discount;
    answers.predictions.value.data = &stored.value;
    if (block_.actions.set == kGaussian) {
      answers.predictions.mean.data = numbers;
      answers.predictions.deviation.data = more;
    } else {
      answers.predictions.logits.data = numbers;
    }
    if (block_.actions.set == kGiven) {
      answers.predictions.candidates.data = reinterpret_cast<const char*>(more);
    }
    return answers;
  }

 private:
  // A node's draws depend on its index, which a guess may have got wrong. So the key says which
  // action was taken, and not only which column.
  EZ_FN int64 action_key(const Request& request) const {
    const Row row = tree_.row(request.parent);
    if (row.actions().set == kCategorical) {
      return row.samples<int>()[request.action];
    }
    return (row.actions().set == kGaussian ? int64(request.parent) << 24 : 0) | request.action;
  }

  // The bucket that holds this key, or else the empty one where it belongs.
  EZ_FN int& bucket(int parent_slot, int64 action) const {
    const uint64 hash = (uint64(action) * 0xd6e8feb86659fd93 + parent_slot) * 0x9e3779b97f4a7c15;
    int i = int((hash >> 32) * block_.num_buckets >> 32);
    for (; buckets()[i] != kNone; i = i + 1 == block_.num_buckets ? 0 : i + 1) {
      const StoredAnswer& stored = entry(buckets()[i]);
      if (stored.parent_slot == parent_slot && stored.action == action) {
        break;
      }
    }
    return buckets()[i];
  }

  EZ_FN char* memory() const { return block_.memory + tree_.index * block_.tree_size; }
  EZ_FN int& count() const { return *reinterpret_cast<int*>(memory() + block_.buckets); }
  EZ_FN int* buckets() const { return &count() + 1; }
  EZ_FN StoredAnswer& entry(int i) const {
    return *reinterpret_cast<StoredAnswer*>(memory() + block_.answers + i * block_.answer_size);
  }

  const Tree& tree_;
  int kind_;
  const RowBlock& block_;
};

}  // namespace ez
