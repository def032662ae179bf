// A few draws from very many discrete actions (Hubert et al., 2021). A node keeps their ids.
#pragma once

#include "../storage/priors.h"

namespace ez {

// Calls `take(id)` for each of `count` draws with replacement, in order of id. Sorted uniform
// numbers, made as the running sums of exponential ones, place them all in one pass over the
// logits.
template <class Take>
EZ_FN void draw_ids(const Stream& stream, const float* logits, const unsigned char* legal,
                    int num_actions, int count, Take take) {
  Floats largest_lanes = splat(-kInfinity);
  for (int first = 0; first < num_actions; first += kLanes) {
    largest_lanes = larger(largest_lanes, load_legal(logits, legal, first, num_actions));
  }
  const float largest = largest_lane(largest_lanes);
  if (largest == -kInfinity) {
    return;
  }
  const auto weights = [&](int first) {
    return exponential(load_legal(logits, legal, first, num_actions) - largest);
  };
  const auto gap = [&](int index) { return -logarithm(stream.uniforms(unsigned(index)).first); };

  double mass = 0.0;
  for (int first = 0; first < num_actions; first += kLanes) {
    mass += sum_of_lanes(weights(first));
  }
  double span = 0.0;
  for (int index = 0; index <= count; ++index) {
    span += gap(index);
  }

  int drawn = 0;
  double target = gap(0) * mass / span;
  double passed = 0.0;
  int id = 0;
  for (int first = 0; first < num_actions && drawn < count; first += kLanes) {
    const Floats block = weights(first);
    const double block_end = passed + sum_of_lanes(block);
    for (; drawn < count && target < block_end; target += gap(++drawn) * mass / span) {
      double reached = passed;
      for (int i = 0; i < kLanes && reached <= target; ++i) {
        reached += lane(block, i);
        id = lane(block, i) > 0.0f ? first + i : id;
      }
      take(id);
    }
    passed = block_end;
  }
}

// Fills a row whose first `num_kept` ids are in place, and count as one draw each. Equal draws
// merge, and the spare columns are illegal.
EZ_FN void draw_categorical(const Row& row, const Stream& stream, const float* logits,
                            const unsigned char* legal, int num_kept) {
  int* ids = row.samples<int>();
  float* counts = row.logits();
  fill_uniform(row, 0);
  for (int column = 0; column < num_kept; ++column) {
    counts[column] = 1.0f;
  }

  int distinct = num_kept;
  draw_ids(stream, logits, legal, row.actions().model_width, row.width() - num_kept, [&](int id) {
    for (int column = 0; column < num_kept; ++column) {
      if (ids[column] == id) {
        counts[column] += 1.0f;
        return;
      }
    }
    if (distinct == 0 || ids[distinct - 1] != id) {
      ids[distinct] = id;
      counts[distinct++] = 0.0f;
    }
    counts[distinct - 1] += 1.0f;
  });

  for (int column = 0; column < row.width(); ++column) {
    if (column < distinct) {
      row.logits()[column] = logarithm(counts[column]);
    } else {
      ids[column] = distinct == 0 ? 0 : ids[0];
    }
  }
}

}  // namespace ez
