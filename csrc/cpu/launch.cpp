#include "launch.h"

#include <cstdlib>
#include <cstring>

#include "kernels.h"
#include "threads.h"

namespace ez::cpu {
namespace {

const Kernels& best_kernels() {
#if defined(EZ_HAS_AVX2_KERNELS)
  const char* wish = std::getenv("EZ_SIMD");
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && !(wish != nullptr && std::strcmp(wish, "baseline") == 0)) {
    return avx2_kernels;
  }
#endif
  return baseline_kernels;
}

const Kernels& kernels = best_kernels();

int first_faulty_tree(const Forest& forest) {
  for (int tree = 0; tree < forest.shape.num_trees; ++tree) {
    if (forest.status(tree).fault != 0) {
      return tree;
    }
  }
  return kNone;
}

template <class Kernel, class... Arguments>
void launch(Kernel kernel, int64 nanoseconds, int threads, const Forest& forest,
            const Arguments&... arguments) {
  parallel_ranges(forest.shape.num_trees, nanoseconds, threads, [&](int64 first, int64 last) {
    kernel(forest, arguments..., int(first), int(last));
  });
}

// A known size turns each copy into a single move.
template <int64 kRowBytes>
void gather_fixed(char* to, const char* from, const int64* index, int64 first, int64 last) {
  for (int64 row = first; row < last; ++row) {
    std::memcpy(to + row * kRowBytes, from + index[row] * kRowBytes, kRowBytes);
  }
}

}  // namespace

const char* instruction_set() { return &kernels == &baseline_kernels ? "baseline" : "avx2"; }

// The times below are rough, and only decide whether threads are used.

int start(const Forest& forest, const Roots& roots, const Forest* kept, int threads) {
  const int64 per_tree = 200 + 10 * int64(forest.shape.root_width) + forest.shape.model_width;
  launch(kernels.start, forest.shape.num_trees * per_tree, threads, forest, roots, kept);
  return first_faulty_tree(forest);
}

int assign_rows(const Forest& forest) {
  int num_rows = 0;
  for (int tree = 0; tree < forest.shape.num_trees; ++tree) {
    forest.status(tree).first_row = num_rows;
    num_rows += forest.status(tree).num_requests;
  }
  return num_rows;
}

void list(const Forest& forest, const Requests& requests, int num_rows, int threads) {
  const int64 per_row = forest.settings.sampler == kGaussian ? 80 : 8;
  launch(kernels.list, num_rows * per_row, threads, forest, requests);
}

int back_up(const Forest& forest, const Answers& answers, int num_rows, int threads) {
  const int64 width = forest.shape.model_width;
  launch(kernels.check, num_rows * (12 + width / 4), threads, forest, answers);
  const int faulty = first_faulty_tree(forest);
  if (faulty == kNone) {
    launch(kernels.advance, num_rows * (150 + width), threads, forest, answers);
  }
  return faulty;
}

int finish(const Forest& forest, const Results& results, int threads) {
  const int64 per_tree = 150 + 5 * int64(forest.shape.root_width);
  launch(kernels.finish, forest.shape.num_trees * per_tree, threads, forest, results);
  return first_faulty_tree(forest);
}

void copy_rows(char* to, const char* from, const int64* index, int64 count, int64 row_bytes,
               int threads) {
  const int64 nanoseconds = count * (2 + row_bytes / 8);
  parallel_ranges(count, nanoseconds, threads, [=](int64 first, int64 last) {
    if (index == nullptr) {
      std::memcpy(to + first * row_bytes, from + first * row_bytes, (last - first) * row_bytes);
    } else if (row_bytes == 4) {
      gather_fixed<4>(to, from, index, first, last);
    } else if (row_bytes == 8) {
      gather_fixed<8>(to, from, index, first, last);
    } else {
      for (int64 row = first; row < last; ++row) {
        std::memcpy(to + row * row_bytes, from + index[row] * row_bytes, row_bytes);
      }
    }
  });
}

}  // namespace ez::cpu
