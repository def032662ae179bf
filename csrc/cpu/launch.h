// Runs the CPU kernels over a whole batch. These are the functions that the binding calls.
#pragma once

#include "ez/batch.h"
#include "ez/forest.h"

namespace ez::cpu {

// "avx2" or "baseline". EZ_SIMD=baseline in the environment forces the second.
const char* instruction_set();

// These three return the first tree with a fault, or kNone. After a fault, `back_up` has changed
// nothing, and may be called again.
int start(const Forest& forest, const Roots& roots, const Forest* kept, int threads);
int back_up(const Forest& forest, const Answers& answers, int num_rows, int threads);
int finish(const Forest& forest, const Results& results, int threads);

// Gives each tree its rows in the next model call, and returns their number: 0 at the end.
int assign_rows(const Forest& forest);
void list(const Forest& forest, const Requests& requests, int num_rows, int threads);

// Copies rows `index` of `from`, or without an index the first `count`, to the start of `to`.
void copy_rows(char* to, const char* from, const int64* index, int64 count, int64 row_bytes,
               int threads);

}  // namespace ez::cpu
