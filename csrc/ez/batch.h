// What crosses between a batch of trees and its caller. These records own nothing.
// B is the number of trees, M the rows of a model call, A the actions (or, for Gaussian
// candidates, D dimensions), and K the width of a root: A, or its number of candidates.
#pragma once

#include "platform.h"

namespace ez {

// Rows of adjacent elements, `stride` elements apart. An optional input has no data.
template <class T>
struct Rows {
  const T* data;
  int64 stride;

  EZ_FN bool given() const { return data != nullptr; }
  EZ_FN const T* operator[](int64 row) const { return given() ? data + row * stride : nullptr; }
};

// What the model says about states.
struct Predictions {
  Rows<float> value;          // [rows]
  Rows<float> logits;         // [rows, A]; or else:
  Rows<float> mean;           // [rows, D]
  Rows<float> deviation;      // [rows, D]
  Rows<unsigned char> legal;  // [rows, A], optional
};

struct Roots {
  Predictions predictions;
  const int64* seed;         // In memory, so that a CUDA graph can be replayed with another.
  Rows<int64> ids;           // [B], optional
  Rows<float> noise;         // [B, K], optional
  Rows<float> action_noise;  // [B, exploring candidates * D], optional
  Rows<float> candidates;    // [B, K * D], optional
};

// The leaves that the model must make next.
struct Requests {
  int64* row;          // [M] the tree
  int64* action;       // [M]; or else:
  float* action_real;  // [M, D]
  int64* parent;       // [M] the slot of the state to start from
  int64* child;        // [M] the slot for the new state, which is first_slot + the row's index
  int64* depth;        // [M] of the new node, optional
  int64 first_slot;
};

struct Answers {
  Predictions predictions;
  Rows<float> reward;        // [M]
  Rows<float> discount;      // [M], optional
  Rows<unsigned char> done;  // [M], optional
  int64 first_slot;
};

struct Results {
  int64* action_index;     // [B]
  float* value;            // [B]
  float* policy;           // [B, K]
  int64* visits;           // [B, K]
  float* q_values;         // [B, K]
  int64* action;           // [B]; or else:
  float* action_real;      // [B, D]
  int64* candidates;       // [B, K], only for categorical samples
  float* candidates_real;  // [B, K, D], only for Gaussian ones
};

}  // namespace ez
