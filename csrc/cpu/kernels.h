// The CPU kernels, each over the trees [first, last). kernels.cpp is compiled once per instruction
// set; all versions give the same bits.
#pragma once

#include "ez/storage/forest.h"
#include "ez/storage/records.h"

namespace ez::cpu {

// The clock of Forest::deadline.
double seconds_now();

struct RuleKernels {
  const char* name;
  void (*plan)(Forest&);
  void (*start)(const Forest&, const Roots&, const Forest* kept, int first, int last);
  void (*advance)(const Forest&, const Answers&, int first, int last);
  void (*finish)(const Forest&, const Results&, int first, int last);
  void (*withdraw)(const Forest&, int first, int last);

  // For a device. `emulate` runs one of its kernels on the host, which is how they are tested where
  // there is no GPU. It takes the bytes of each argument, as a CUDA launch does.
  void (*widen_calls)(const Forest&, int num_legal, int* widths);
  void (*emulate)(const char* kernel, const char* const* arguments);
};

struct Kernels {
  void (*list)(const Forest&, const Requests&, int first, int last);
  bool (*are_plainly_fine)(const Forest&, const Answers&);
  void (*check)(const Forest&, const Answers&, int first, int last);
  const RuleKernels* rules;  // In the order of ez/rules/list.h.
  int num_rules;
};

extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;

}  // namespace ez::cpu
