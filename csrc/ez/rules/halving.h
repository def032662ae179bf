// The schedule of sequential halving. It depends on the budget and on the number of actions
// considered, never on values, so a caller can know the size of every model call in advance.
#pragma once

#include "completed_q.h"

namespace ez {

template <Variant kVariant>
struct Halving {
  int budget;
  int considered;   // m
  int width;        // Simulations in a round of this phase.
  int eligible;     // Contenders that may take part in this round.
  int position;     // Simulations of this round that have been chosen.
  int rounds_left;  // In this phase, with this round.

  static EZ_FN Halving begin(int considered, int budget) {
    Halving schedule = {budget, considered, considered, considered, 0, 0};
    schedule.rounds_left = schedule.rounds_in_phase();
    return schedule;
  }

  // Moves on to the next round if this one is over. Returns whether that began a new phase.
  EZ_FN bool turn_round() {
    if (position < width) {
      return false;
    }
    position = 0;
    eligible = width;
    rounds_left -= 1;
    if (rounds_left > 0) {
      return false;
    }
    width = larger(kVariant == Variant::kMctx ? 2 : 1, width / 2);
    width = smaller(width, considered);
    rounds_left = rounds_in_phase();
    return true;
  }

  EZ_FN int call_size(int leaves_per_call, int spent) const {
    return smaller(smaller(leaves_per_call, width - position), budget - spent);
  }

  EZ_FN int rounds_in_phase() const {
    const bool takes_the_rest =
        kVariant == Variant::kEfficientZero && width != considered && width <= 2;
    if (considered <= 1 || takes_the_rest) {
      return budget;
    }
    int phases = 1;
    while ((1 << phases) < considered) {
      phases += 1;
    }
    // A device's log2 of a power of two can be just too small, so it is not asked for that.
    if (kVariant == Variant::kEfficientZero && considered != 1 << phases) {
      return larger(1, int(budget / (binary_log(considered) * width)));
    }
    return larger(1, budget / phases / width);
  }
};

}  // namespace ez
