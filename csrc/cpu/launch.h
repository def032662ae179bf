// Runs the CPU kernels over a whole batch. These are the functions that the binding calls.
#pragma once

#include "kernels.h"

namespace ez::cpu {

// "avx2" or "baseline". EZ_SIMD=baseline in the environment forces the second.
const char* instruction_set();

// The rule's place in the list, or kNone.
int find_rule(const char* name);
const RuleKernels& rule_of(const Forest& forest);

// Plans a forest whose settings and sizes are set, and returns the bytes that it needs.
int64 plan(Forest& forest, const Actions& root_actions);

// Takes the memory that plan_rows has asked for.
void attach_rows(Forest& forest, int kind, char* memory);

// These three return the first tree with a fault, or kNone. After a fault, `back_up` has changed
// nothing, and may be called again.
int start(const Forest& forest, const Roots& roots, const Forest* kept, int threads);
int back_up(const Forest& forest, const Answers& answers, int threads);
int finish(const Forest& forest, const Results& results, int threads);

// Gives each tree its rows in the next model call, and counts them by kind. The search is over when
// there are none. All rows of the last call must have been answered.
void assign_rows(const Forest& forest, int* num_rows);
void list(const Forest& forest, const Requests& requests, int num_rows, int threads);

// Ends a search that has leaves in flight.
void withdraw(const Forest& forest);

// Copies rows `index` of `from`, or without an index the first `count`, to the start of `to`.
void copy_rows(char* to, const char* from, const int64* index, int64 count, int64 row_bytes,
               int threads);

}  // namespace ez::cpu
