// Tells when threads have stopped paying. A worker that has lost its core to another process keeps
// the whole team waiting for milliseconds, where the job takes microseconds.
#pragma once

#include <algorithm>
#include <atomic>

#include "ez/math/platform.h"

namespace ez::cpu {

// Times are in nanoseconds. Callers may race, which at worst loses an entry.
class ThreadAccount {
 public:
  bool allows_threads(int64 now) const { return now >= paused_until_; }

  // `saved` is negative for a job that one thread would have finished sooner.
  void record(int64 now, int64 saved) {
    const int64 credit = std::min(credit_ + saved, kMostCredit);
    saved_since_pause_ += saved;
    if (credit >= 0) {
      credit_ = credit;
      return;
    }
    // The cores may have been taken for only a moment, so pauses grow while threads keep losing.
    pause_per_loss_ = saved_since_pause_ > 0 ? 1 : std::min(4 * pause_per_loss_, kMostPausePerLoss);
    paused_until_ = now + std::min(-saved * pause_per_loss_, kLongestPause);
    credit_ = kFirstCredit;
    saved_since_pause_ = 0;
  }

 private:
  static constexpr int64 kFirstCredit = 500'000;   // Enough to wake workers that sleep.
  static constexpr int64 kMostCredit = 3'000'000;  // An idle machine's hiccups stay below it.
  static constexpr int64 kMostPausePerLoss = 100;  // So trying again costs 1% of the time.
  static constexpr int64 kLongestPause = 1'000'000'000;

  std::atomic<int64> credit_ = kFirstCredit;
  std::atomic<int64> saved_since_pause_ = 0;
  std::atomic<int64> pause_per_loss_ = 1;
  std::atomic<int64> paused_until_ = 0;
};

}  // namespace ez::cpu
