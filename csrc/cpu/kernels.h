// The CPU kernels, each over the trees [first, last). kernels.cpp is compiled once per instruction
// set; all versions give the same bits.
#pragma once

#include "ez/batch.h"
#include "ez/forest.h"

namespace ez::cpu {

struct Kernels {
  void (*start)(const Forest&, const Roots&, const Forest* kept, int first, int last);
  void (*list)(const Forest&, const Requests&, int first, int last);
  void (*check)(const Forest&, const Answers&, int first, int last);
  void (*advance)(const Forest&, const Answers&, int first, int last);
  void (*finish)(const Forest&, const Results&, int first, int last);
};

extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;

}  // namespace ez::cpu
