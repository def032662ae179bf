// exp, log and tanh for a float or for lanes, good to a few units in the last place. The system's
// versions neither vectorise nor give the same bits on every machine.
#pragma once

#include "lanes.h"

namespace ez {

// ln 2 in two parts; the first times any exponent is exact.
constexpr float kLn2High = 0.693359375f;
constexpr float kLn2Low = -2.12194440e-4f;

// For x <= 0. Results that would be subnormal are 0.
template <class F>
EZ_INLINE_FN F exponential(F x) {
  constexpr float kLowest = -87.0f;
  constexpr float kRounder = 12582912.0f;  // Adding 1.5 * 2^23 leaves an integer in the low bits.
  const F bounded = larger(x, splat<F>(kLowest));
  const F rounded = bounded * 1.44269504f + kRounder;
  const F twos = rounded - kRounder;
  const F r = bounded - twos * kLn2High - twos * kLn2Low;

  // Taylor's series, grouped so that the terms do not wait for each other.
  const F r2 = r * r;
  const F low = r + r2 * (0.5f + r * (1.0f / 6));
  const F high = (1.0f / 24 + r * (1.0f / 120)) + r2 * (1.0f / 720);
  const F series = 1.0f + (low + r2 * r2 * high);
  const F power_of_two = from_bits((bits_of(rounded) + 127u) << 23);
  return x > kLowest ? series * power_of_two : splat<F>(0.0f);
}

// For a normal x > 0.
template <class F>
EZ_INLINE_FN F logarithm(F x) {
  // x = 2^twos * m, with m between sqrt(1/2) and sqrt(2).
  constexpr unsigned kRootHalf = 0x3f3504f3u;
  constexpr unsigned kOne = 0x3f800000u;
  const auto shifted = bits_of(x) + (kOne - kRootHalf);
  const F twos = signed_to_float((shifted >> 23) - 127u);
  const F m = from_bits((shifted & 0x007fffffu) + kRootHalf);

  // ln m = 2 artanh s.
  const F s = (m - 1.0f) / (m + 1.0f);
  const F s2 = s * s;
  const F tail = s2 * ((1.0f / 3 + s2 * (1.0f / 5)) + s2 * s2 * (1.0f / 7 + s2 * (1.0f / 9)));
  return twos * kLn2High + (2.0f * (s + s * tail) + twos * kLn2Low);
}

template <class F>
EZ_INLINE_FN F hyperbolic_tangent(F x) {
  const F decay = exponential(-2.0f * magnitude(x));
  const F size = (1.0f - decay) / (1.0f + decay);
  return x < 0.0f ? -size : size;
}

// For |x| <= pi / 2.
template <class F>
EZ_INLINE_FN F sine(F x) {
  const F x2 = x * x;
  const F high = -1.0f / 5040 + x2 * (1.0f / 362880 - x2 * (1.0f / 39916800));
  return x + x * x2 * (-1.0f / 6 + x2 * (1.0f / 120 + x2 * high));
}

}  // namespace ez
