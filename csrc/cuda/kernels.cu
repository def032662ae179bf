// The CUDA launchers: one thread per tree. NVRTC compiles this file at run time.
#include "ez/lockstep.h"

namespace {

__device__ int tree_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

}  // namespace

extern "C" __global__ void start(const __grid_constant__ ez::Forest forest,
                                 const __grid_constant__ ez::Roots roots) {
  if (tree_index() < forest.shape.num_trees) {
    ez::lockstep_start(forest, roots, tree_index());
  }
}

extern "C" __global__ void traverse(const __grid_constant__ ez::Forest forest,
                                    const __grid_constant__ ez::Requests requests,
                                    const __grid_constant__ ez::FixedCall call) {
  if (tree_index() < forest.shape.num_trees) {
    ez::lockstep_traverse(forest, requests, call, tree_index());
  }
}

extern "C" __global__ void backup(const __grid_constant__ ez::Forest forest,
                                  const __grid_constant__ ez::Answers answers) {
  if (tree_index() < forest.shape.num_trees) {
    ez::lockstep_backup(forest, answers, tree_index());
  }
}

extern "C" __global__ void finish(const __grid_constant__ ez::Forest forest,
                                  const __grid_constant__ ez::Results results) {
  if (tree_index() < forest.shape.num_trees) {
    ez::lockstep_finish(forest, results, tree_index());
  }
}
