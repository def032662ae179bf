// The schedule of sequential halving. It depends on the budget and on the number of actions
// considered, never on values, so a caller can know the size of every model call in advance.
#pragma once

#include "forest.h"

namespace ez {

template <Variant kVariant>
struct Halving {
  static EZ_FN int rounds_in_phase(const Schedule& schedule, int budget) {
    const bool first_phase = schedule.width == schedule.considered;
    const bool takes_the_rest =
        kVariant == Variant::kEfficientZero && !first_phase && schedule.width <= 2;
    if (schedule.considered <= 1 || takes_the_rest) {
      return budget;
    }
    if (kVariant == Variant::kEfficientZero) {
      return larger(1, int(budget / (binary_log(schedule.considered) * schedule.width)));
    }
    int phases = 1;
    while ((1 << phases) < schedule.considered) {
      phases += 1;
    }
    return larger(1, budget / phases / schedule.width);
  }

  static EZ_FN Schedule begin(int considered, int budget) {
    Schedule schedule = {considered, considered, considered, 0, 0};
    schedule.rounds_left = rounds_in_phase(schedule, budget);
    return schedule;
  }

  // Moves on to the next round if this one is over. Returns whether that began a new phase.
  static EZ_FN bool turn_round(Schedule& schedule, int budget) {
    if (schedule.position < schedule.width) {
      return false;
    }
    schedule.position = 0;
    schedule.eligible = schedule.width;
    schedule.rounds_left -= 1;
    if (schedule.rounds_left > 0) {
      return false;
    }
    schedule.width = larger(kVariant == Variant::kMctx ? 2 : 1, schedule.width / 2);
    schedule.rounds_left = rounds_in_phase(schedule, budget);
    return true;
  }

  static EZ_FN int call_size(const Schedule& schedule, const Settings& settings, int spent) {
    const int rest_of_round = schedule.width - schedule.position;
    return smaller(smaller(settings.leaves_per_call, rest_of_round),
                   settings.num_simulations - spent);
  }
};

}  // namespace ez
