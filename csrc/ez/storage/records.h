// What crosses between a batch of trees and its caller. These records own nothing.
// B is the number of trees, M the rows of a model call, A the actions (or, for Gaussian
// candidates, D dimensions), and K the width of a root: A, or its number of candidates.
// An action is bytes: an int64, D floats, or whatever the model's own candidates are.
#pragma once

#include "../math/platform.h"

namespace ez {

// Rows of adjacent elements, `stride` elements apart. An optional input has no data.
template <class T>
struct Rows {
  const T* data;
  int64 stride;

  EZ_FN bool given() const { return data != nullptr; }
  EZ_FN const T* operator[](int64 row) const { return given() ? data + row * stride : nullptr; }
  EZ_FN T at(int64 row) const { return data[row * stride]; }
  EZ_FN T at_or(int64 row, T absent) const { return given() ? at(row) : absent; }
};

// What the model says about states.
struct Predictions {
  Rows<float> value;          // [rows]
  Rows<float> logits;         // [rows, A]; or else:
  Rows<float> mean;           // [rows, D]
  Rows<float> deviation;      // [rows, D]
  Rows<unsigned char> legal;  // [rows, A], optional
  Rows<char> candidates;      // [rows, K actions], optional
};

// All after the seed is optional.
struct Roots {
  Predictions predictions;
  uint64 seed;
  Rows<int64> ids;              // [B]
  Rows<int64> num_simulations;  // [B]; these three replace the settings.
  Rows<unsigned char> explore;  // [B]
  Rows<float> temperature;      // [B]
  Rows<float> noise;            // [B, K]
  Rows<float> action_noise;     // [B, exploring candidates * D]
};

// The nodes of one kind that the model must make next.
struct Requests {
  int kind;
  int64* row;     // [M] the tree; optional
  int64* parent;  // [M] the slot of the state to start from
  char* action;   // [M actions]
};

// The model's answers to `count` of those requests, from `first_row` on.
struct Answers {
  int kind;
  int first_row;
  int count;
  int first_slot;  // Where the caller has put the first new state.
  Predictions predictions;
  Rows<float> reward;        // [count]
  Rows<float> discount;      // [count], optional
  Rows<unsigned char> done;  // [count], optional
};

struct Results {
  char* action;         // [B actions]
  int64* action_index;  // [B]
  float* value;         // [B]
  float* policy_value;  // [B]
  float* policy;        // [B, K]
  int64* visits;        // [B, K]
  float* q_values;      // [B, K]
  char* candidates;     // [B, K actions], unless the columns are the actions
};

// Trees as arrays, with an entry for each node.
struct NodeArrays {
  int64* row;
  int64* parent;
  char* action;
  int64* action_index;
  int64* depth;
  int64* visits;
  float* value;
  float* reward;
  float* discount;
  float* prior;
  int* slot;
  unsigned char* is_afterstate;
};

}  // namespace ez
