// The extremes of a set of values, and the two ways of scaling by them.
#pragma once

#include "../math/platform.h"

namespace ez {

struct Normaliser {
  float offset;
  float factor;
  float floor = 0.0f;
  float ceiling = 1.0f;

  static EZ_FN Normaliser identity() { return {0.0f, 1.0f, -kInfinity, kInfinity}; }

  EZ_FN float operator()(float q) const {
    return smaller(larger((q - offset) * factor, floor), ceiling);
  }
};

struct MinMax {
  float low;
  float high;

  static EZ_FN MinMax empty() { return {kInfinity, -kInfinity}; }

  EZ_FN void include(float value) {
    low = smaller(low, value);
    high = larger(high, value);
  }

  // For the values within a node. A range that is mere rounding must not be stretched to [0, 1].
  EZ_FN Normaliser within_node() const {
    const float range = high - low;
    const bool flat = range <= 1e-6f * larger(magnitude(low), magnitude(high));
    return {low, flat ? 0.0f : 1.0f / larger(range, 1e-8f)};
  }

  // For the values seen anywhere in a tree.
  EZ_FN Normaliser across_tree(float min_range) const {
    if (high > low) {
      return {low, 1.0f / larger(high - low, min_range)};
    }
    return {0.0f, 1.0f};
  }
};

}  // namespace ez
