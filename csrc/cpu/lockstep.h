// The host's side of the fixed-shape search: planning its calls, and running the CUDA kernels'
// bodies on the CPU, which is how they are tested where there is no GPU.
#pragma once

#include <cstring>
#include <string_view>

#include "ez/lockstep.h"

namespace ez::cpu {

template <Variant kVariant>
void widen_halving_calls(const Settings& settings, int considered, int* widths) {
  Schedule schedule = Halving<kVariant>::begin(considered, settings.num_simulations);
  for (int call = 0, spent = 0; spent < settings.num_simulations; ++call) {
    Halving<kVariant>::turn_round(schedule, settings.num_simulations);
    const int count = Halving<kVariant>::call_size(schedule, settings, spent);
    widths[call] = larger(widths[call], count);
    schedule.position += count;
    spent += count;
  }
}

// Raises `widths[call]`, one entry per simulation, to what a root that considers so many needs.
inline void widen_calls(const Settings& settings, int considered, int* widths) {
  if (settings.rule == kGumbelMctx) {
    widen_halving_calls<Variant::kMctx>(settings, considered, widths);
  } else if (settings.rule == kGumbelEfficientZero) {
    widen_halving_calls<Variant::kEfficientZero>(settings, considered, widths);
  } else {
    for (int call = 0; call < settings.num_simulations; ++call) {
      widths[call] = 1;
    }
  }
}

template <class T>
T unpack(const char* bytes) {
  T argument;
  std::memcpy(&argument, bytes, sizeof argument);
  return argument;
}

// Takes its arguments as a CUDA launch does: the bytes of each.
inline void run_lockstep_kernel(std::string_view name, const char* const* arguments) {
  const Forest forest = unpack<Forest>(arguments[0]);
  for (int index = 0; index < forest.shape.num_trees; ++index) {
    if (name == "start") {
      lockstep_start(forest, unpack<Roots>(arguments[1]), index);
    } else if (name == "traverse") {
      lockstep_traverse(forest, unpack<Requests>(arguments[1]), unpack<FixedCall>(arguments[2]),
                        index);
    } else if (name == "backup") {
      lockstep_backup(forest, unpack<Answers>(arguments[1]), index);
    } else if (name == "finish") {
      lockstep_finish(forest, unpack<Results>(arguments[1]), index);
    }
  }
}

}  // namespace ez::cpu
