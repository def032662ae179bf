// Drives every kernel with random shapes and values, for the sanitizers to watch. All buffers have
// their exact size. It also checks the elementary functions and the generator against known values.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <vector>

#include "cpu/kept.h"
#include "cpu/launch.h"
#include "cpu/lockstep.h"

namespace {

using namespace ez;

void expect(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "failed: %s\n", what);
    std::exit(1);
  }
}

std::mt19937 generator(0);

int between(int low, int high) { return low + int(generator() % unsigned(high - low + 1)); }

void check_arithmetic() {
  // The known answers published with Threefry.
  const Key zeros = threefry(Key{0, 0}, Key{0, 0});
  expect(zeros.first == 0x6b200159u && zeros.second == 0x99ba4efeu, "Threefry of zeros");
  const Key pi = threefry(Key{0x13198a2eu, 0x03707344u}, Key{0x243f6a88u, 0x85a308d3u});
  expect(pi.first == 0xc4923a9cu && pi.second == 0x483df7a0u, "Threefry of pi");

  for (float x = -86.0f; x <= 0.0f; x += 0.0037f) {
    const double exact = std::exp(double(x));
    expect(std::abs(exponential(x) / exact - 1) < 4e-7, "exp");
    expect(lane(exponential(splat(x)), 3) == exponential(x), "exp on lanes");
    const float y = float(exact) * 1000;
    expect(std::abs(logarithm(y) - std::log(double(y))) <= 4e-7 * std::abs(std::log(y)), "log");
    expect(std::abs(hyperbolic_tangent(x + 9) - std::tanh(x + 9)) < 3e-7, "tanh");
  }
  expect(exponential(0.0f) == 1.0f && exponential(-kInfinity) == 0.0f, "exp at the ends");
}

struct OwnedForest : Forest {
  std::unique_ptr<char, decltype(&std::free)> block{nullptr, std::free};
  std::vector<float> lows, highs;

  OwnedForest(const Settings& new_settings, const Shape& new_shape)
      : Forest{new_settings, new_shape, plan_layout(new_settings, new_shape), {}, {}, {}},
        lows(shape.model_width, -1.0f),
        highs(shape.model_width, 2.0f) {
    block.reset(static_cast<char*>(std::aligned_alloc(64, layout.size)));
    memory = block.get();
    std::generate(memory, memory + layout.size, [] { return char(generator()); });
    low = lows.data();
    high = highs.data();
  }
};

// Random outputs of a model. `scale` can be large enough for returns to overflow.
struct Outputs {
  std::vector<float> value, reward, discount, table;
  std::vector<unsigned char> legal, done;
  Answers answers = {};

  Outputs(const Forest& forest, int rows, float scale, int64 first_slot) {
    const int width = forest.shape.model_width;
    std::uniform_real_distribution<float> unit(-1.0f, 1.0f);
    for (int row = 0; row < rows; ++row) {
      value.push_back(scale * unit(generator));
      reward.push_back(scale * unit(generator));
      discount.push_back(between(0, 1) ? 1.0f : -1.0f);
      done.push_back(between(0, 9) == 0);
      for (int i = 0; i < width; ++i) {
        table.push_back(std::abs(scale * unit(generator)));
        legal.push_back(between(0, 3) != 0);
      }
    }
    for (auto* floats : {&value, &reward, &discount, &table}) {
      floats->shrink_to_fit();
    }
    legal.shrink_to_fit();
    answers = {{{value.data(), 1}, {}, {}, {}, {}},
               {reward.data(), 1},
               {discount.data(), 1},
               {done.data(), 1},
               first_slot};
    if (forest.settings.sampler == kGaussian) {
      answers.predictions.mean = answers.predictions.deviation = {table.data(), width};
    } else {
      answers.predictions.logits = {table.data(), width};
      answers.predictions.legal = {legal.data(), width};
    }
  }
};

struct Call {
  std::vector<int64> row, action, parent, child;
  std::vector<float> reals;
  Requests requests;

  Call(const Forest& forest, int rows, int64 first_slot)
      : row(rows),
        action(rows),
        parent(rows),
        child(rows),
        reals(rows * forest.shape.model_width),
        requests{row.data(),   action.data(), reals.data(), parent.data(),
                 child.data(), nullptr,       first_slot} {}

  void check(const Forest& forest) const {
    for (size_t i = 0; i < row.size(); ++i) {
      expect(parent[i] >= 0 && parent[i] < requests.first_slot, "a parent has a slot");
      expect(action[i] >= 0 && action[i] < forest.shape.model_width, "an action is in range");
    }
  }
};

struct Summary {
  std::vector<int64> index, action, visits, ids;
  std::vector<float> value, policy, q, real, candidates;
  Results results;

  Summary(size_t trees, size_t width, size_t dimensions)
      : index(trees),
        action(trees),
        visits(trees * width),
        ids(trees * width),
        value(trees),
        policy(trees * width),
        q(trees * width),
        real(trees * dimensions),
        candidates(trees * width * dimensions),
        results{index.data(),  value.data(), policy.data(), visits.data(),    q.data(),
                action.data(), real.data(),  ids.data(),    candidates.data()} {}
};

const int64 kSeed = 7;

Roots roots_from(const Outputs& outputs) {
  return {outputs.answers.predictions, &kSeed, {}, {}, {}, {}};
}

void search_on_host(const Forest& forest, const Forest* kept, int64 slot, float scale) {
  const Shape& shape = forest.shape;
  const Outputs roots(forest, shape.num_trees, scale, 0);
  expect(cpu::start(forest, roots_from(roots), kept, 2) == kNone, "sound roots pass");
  while (const int rows = cpu::assign_rows(forest)) {
    const Call call(forest, rows, slot);
    cpu::list(forest, call.requests, rows, 2);
    call.check(forest);
    const Outputs outputs(forest, rows, scale, slot);
    expect(cpu::back_up(forest, outputs.answers, rows, 2) == kNone, "sound answers pass");
    slot += rows;
  }
  const Summary summary(shape.num_trees, shape.root_width, shape.model_width);
  expect(cpu::finish(forest, summary.results, 2) == kNone || scale > 1e30f, "no overflow");
  for (int tree = 0; tree < shape.num_trees; ++tree) {
    const Status& status = forest.status(tree);
    const int budget = status.num_legal > 0 ? forest.settings.num_simulations : 0;
    expect(status.simulations == budget, "the whole budget is spent");
  }
}

void search_again(const Forest& forest, float scale) {
  Shape shape = forest.shape;
  std::vector<int64> actions(shape.num_trees);
  std::generate(actions.begin(), actions.end(), [&] { return between(-1, shape.root_width - 1); });
  std::vector<int> tops(shape.num_trees);
  const int64* outcomes = forest.settings.chance ? actions.data() : nullptr;
  shape.max_nodes = between(1, cpu::find_subtrees(forest, actions.data(), outcomes, tops.data()));
  const OwnedForest kept(forest.settings, shape);
  std::vector<int64> old_slots(shape.num_trees * shape.max_nodes);
  const int slots = cpu::copy_subtrees(forest, tops.data(), kept, old_slots.data());

  shape.max_nodes += forest.settings.num_simulations;
  shape.max_contenders = shape.root_width;
  search_on_host(OwnedForest(forest.settings, shape), &kept, slots, scale);
}

// The bodies of the CUDA kernels, with a NaN now and then. Returns a checksum of the visits.
unsigned search_in_lockstep(const Forest& forest, float scale) {
  const int trees = forest.shape.num_trees;
  const Outputs roots(forest, trees, scale, 0);
  std::vector<int> widths(forest.settings.num_simulations);
  int64 live = kNone;
  for (int tree = 0; tree < trees; ++tree) {
    lockstep_start(forest, roots_from(roots), tree);
    if (const int legal = forest.status(tree).num_legal) {
      live = tree;
      cpu::widen_calls(forest.settings, std::min(legal, forest.settings.num_top_actions),
                       widths.data());
    }
  }
  int64 slot = trees;
  for (size_t i = 0; i < widths.size() && widths[i] > 0; slot += trees * widths[i++]) {
    const Call call(forest, trees * widths[i], slot);
    Outputs outputs(forest, trees * widths[i], scale, slot);
    if (between(0, 19) == 0) {
      outputs.table[between(0, int(outputs.table.size()) - 1)] = NAN;
    }
    for (int tree = 0; tree < trees; ++tree) {
      lockstep_traverse(forest, call.requests, {&live, widths[i]}, tree);
      lockstep_backup(forest, outputs.answers, tree);
    }
    call.check(forest);
  }
  const Summary summary(trees, forest.shape.root_width, forest.shape.model_width);
  for (int tree = 0; tree < trees; ++tree) {
    lockstep_finish(forest, summary.results, tree);
  }
  unsigned checksum = 0;
  for (const int64 visits : summary.visits) {
    checksum = 31 * checksum + unsigned(visits);
  }
  return checksum;
}

unsigned check_random_search(int trees, float scale) {
  Settings settings = {};
  settings.rule = between(0, 3);
  settings.sampler = between(0, 1) ? kEveryAction : between(kGaussian, kCategorical);
  settings.chance = settings.sampler == kEveryAction && between(0, 1);
  settings.num_simulations = between(0, 40);
  settings.max_depth = between(1, 12);
  settings.leaves_per_call = between(1, 5);
  settings.explore = between(0, 1);
  settings.discount = settings.c_init = settings.temperature = settings.explore_scale = 1.0f;
  settings.min_max_delta = settings.c_scale = settings.dirichlet_alpha = 0.1f;
  settings.c_visit = settings.c_base = 50.0f;
  settings.dirichlet_fraction = 0.25f;

  const int actions = between(1, 20);
  const int root_width = settings.sampler == kEveryAction ? actions : between(1, 18);
  const int leaf_width = settings.sampler == kGaussian ? between(1, 3) : root_width;
  settings.num_top_actions = between(1, root_width);
  const Shape shape = {trees,
                       actions,
                       root_width,
                       leaf_width,
                       settings.num_simulations + 1,
                       settings.num_top_actions};

  const OwnedForest forest(settings, shape);
  search_on_host(forest, nullptr, trees, scale);
  if (settings.sampler == kEveryAction) {
    search_again(forest, scale);
  }
  settings.leaves_per_call = is_puct(settings) ? 1 : settings.leaves_per_call;
  return search_in_lockstep(OwnedForest(settings, shape), scale);
}

}  // namespace

int main() {
  check_arithmetic();
  unsigned checksum = 0;
  for (int round = 0; round < 100; ++round) {
    checksum += check_random_search(4, 1.0f);
  }
  const float scales[] = {1.0f, 300.0f, 3e38f};
  for (int round = 0; round < 1500; ++round) {
    const int trees = round % 500 == 0 ? 2500 : between(1, 6);  // The large ones use threads.
    check_random_search(trees, scales[round % 3]);
  }
  // Every build must print the same.
  std::printf("search_check: ok, with visits %08x\n", checksum);
}
