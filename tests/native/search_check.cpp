// Drives every kernel with random shapes and values, for the sanitizers to watch. All buffers have
// their exact size. It also checks the elementary functions and the generator against known values.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "cpu/kept.h"
#include "cpu/launch.h"
#include "cpu/thread_account.h"
#include "ez/steps/lockstep.h"
#include "ez/storage/layout.h"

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

void check_thread_account() {
  constexpr int64 kMillisecond = 1'000'000;
  cpu::ThreadAccount account;
  for (int job = 0; job < 1000; ++job) {
    account.record(0, kMillisecond / 10);
  }
  account.record(0, -2 * kMillisecond);
  expect(account.allows_threads(0), "a hiccup is forgiven");
  account.record(0, -4 * kMillisecond);
  expect(!account.allows_threads(0), "past gains do not pay for a busy machine");
  expect(account.allows_threads(4 * kMillisecond), "a busy moment costs only a moment");
  for (int job = 0; job < 10; ++job) {
    account.record(0, -4 * kMillisecond);
  }
  expect(!account.allows_threads(399 * kMillisecond), "pauses grow while the machine stays busy");
  expect(account.allows_threads(400 * kMillisecond), "threads are tried again");
}

template <class T>
std::vector<T> exactly(int64 count) {
  return std::vector<T>(size_t(count));
}

// What a search is, apart from its memory.
struct Description {
  Settings settings;
  int num_trees;
  int max_nodes;
  bool reuses;
  Actions actions[3];  // By kind.

  int num_kinds() const { return settings.chance ? 2 : 1; }
};

// Its memory starts as noise, so that nothing can rely on zeros.
struct OwnedForest : Forest {
  Description description;
  std::vector<std::unique_ptr<char, decltype(&std::free)>> owned;
  std::vector<float> lows, highs;

  explicit OwnedForest(const Description& wanted)
      : Forest{},
        description(wanted),
        lows(wanted.actions[kSearchRoot].model_width, -1.0f),
        highs(lows.size(), 2.0f) {
    settings = wanted.settings;
    num_trees = wanted.num_trees;
    max_nodes = wanted.max_nodes;
    reuses = wanted.reuses;
    low = lows.data();
    high = highs.data();
    attach_forest(*this, allocate(cpu::plan(*this, wanted.actions[kSearchRoot])));
    for (int kind = 0; kind < wanted.num_kinds(); ++kind) {
      cpu::attach_rows(*this, kind, allocate(plan_rows(*this, kind, wanted.actions[kind])));
    }
  }

  char* allocate(int64 size) {
    char* block = static_cast<char*>(std::aligned_alloc(64, size));
    std::memset(block, between(0, 255), size);
    owned.emplace_back(block, std::free);
    return block;
  }
};

// Random outputs of a model. `scale` can be large enough for returns to overflow.
struct Outputs {
  std::vector<float> value, reward, discount, table;
  std::vector<unsigned char> legal, done;
  std::vector<char> candidates;
  Answers answers = {};

  Outputs(const Forest& forest, int kind, int rows, float scale)
      : value(rows), reward(rows), discount(rows), done(rows) {
    const Actions& actions = forest.blocks[kind].actions;
    const int width = actions.model_width;
    std::uniform_real_distribution<float> unit(-1.0f, 1.0f);
    for (int row = 0; row < rows; ++row) {
      done[row] = between(0, forest.settings.solver ? 2 : 9) == 0;
      value[row] = scale * unit(generator);
      reward[row] =
          forest.settings.solver ? float(done[row] * between(-1, 1)) : scale * unit(generator);
      discount[row] = between(0, 1) ? 1.0f : -1.0f;
    }
    table = exactly<float>(rows * width);
    legal = exactly<unsigned char>(rows * width);
    for (int i = 0; i < rows * width; ++i) {
      table[i] = std::abs(scale * unit(generator));
      legal[i] = between(0, 3) != 0;
    }

    answers.kind = kind;
    answers.count = rows;
    answers.reward = {reward.data(), 1};
    answers.discount = {discount.data(), 1};
    answers.done = {done.data(), 1};
    Predictions& predictions = answers.predictions;
    predictions.value = {value.data(), 1};
    if (actions.set == kGaussian) {
      predictions.mean = predictions.deviation = {table.data(), width};
    } else {
      predictions.logits = {table.data(), width};
      predictions.legal = {legal.data(), width};
    }
    if (actions.set == kGiven) {
      candidates = exactly<char>(rows * width * actions.action_bytes);
      std::generate(candidates.begin(), candidates.end(), [] { return char(between(0, 1)); });
      predictions.candidates = {candidates.data(), width * actions.action_bytes};
    }
  }
};

struct Call {
  std::vector<int64> row, parent;
  std::vector<char> action;
  Requests requests;

  Call(const Forest& forest, int kind, int rows)
      : row(rows),
        parent(rows),
        action(rows * forest.action_bytes_into(kind)),
        requests{kind, row.data(), parent.data(), action.data()} {}

  void check(int slots_of_parents) const {
    for (const int64 slot : parent) {
      expect(slot >= 0 && slot < slots_of_parents, "a parent has a slot");
    }
  }
};

struct Summary {
  std::vector<int64> index, visits;
  std::vector<float> value, policy_value, policy, q;
  std::vector<char> action, candidates;
  Results results;

  Summary(size_t trees, const Actions& actions)
      : index(trees),
        visits(trees * actions.width),
        value(trees),
        policy_value(trees),
        policy(visits.size()),
        q(visits.size()),
        action(trees * actions.action_bytes),
        candidates(visits.size() * actions.action_bytes),
        results{action.data(), index.data(),  value.data(), policy_value.data(),
                policy.data(), visits.data(), q.data(),     candidates.data()} {}
};

Roots roots_from(const Outputs& outputs) {
  Roots roots = {};
  roots.predictions = outputs.answers.predictions;
  roots.seed = 7;
  return roots;
}

// Answers every row of the next call, in two parts. Returns whether there were any.
bool answer_a_call(const Forest& forest, int* slots, float scale) {
  int rows[kLeafKinds];
  cpu::assign_rows(forest, rows);
  for (int kind = 0; kind < kLeafKinds; ++kind) {
    if (rows[kind] > 0) {
      const Call call(forest, kind, rows[kind]);
      cpu::list(forest, call.requests, rows[kind], 2);
      call.check(slots[forest.settings.chance ? 1 - kind : kind]);
    }
  }
  for (int kind = 0; kind < kLeafKinds; ++kind) {
    for (int first = 0; first < rows[kind];) {
      const int count = first == 0 ? between(1, rows[kind]) : rows[kind] - first;
      Outputs outputs(forest, kind, count, scale);
      outputs.answers.first_row = first;
      outputs.answers.first_slot = slots[kind];
      expect(cpu::back_up(forest, outputs.answers, 2) == kNone, "sound answers pass");
      slots[kind] += count;
      first += count;
    }
  }
  return rows[kDecision] + rows[kAfterstate] > 0;
}

// One search in four is stopped early.
void search_on_host(const Forest& forest, const Forest* kept, int* slots, float scale) {
  const Outputs outputs(forest, kSearchRoot, forest.num_trees, scale);
  auto budgets = exactly<int64>(forest.num_trees);
  const int most = forest.settings.num_simulations;
  std::generate(budgets.begin(), budgets.end(),
                [&] { return std::min(most, between(0, 4 * most)); });
  Roots roots = roots_from(outputs);
  roots.num_simulations = {budgets.data(), 1};
  expect(cpu::start(forest, roots, kept, 2) == kNone, "sound roots pass");

  int calls_left = between(0, 3) == 0 ? between(1, 5) : -1;
  while (calls_left-- != 0 && answer_a_call(forest, slots, scale)) {
  }
  const Summary summary(forest.num_trees, forest.blocks[kSearchRoot].actions);
  expect(cpu::finish(forest, summary.results, 2) == kNone || scale > 1e30f, "no overflow");
  cpu::withdraw(forest);
  for (int tree = 0; tree < forest.num_trees; ++tree) {
    expect(forest.status(tree).simulations <= budgets[tree], "the budget holds");
  }
}

void export_all(const Forest& forest) {
  const int64 count = cpu::count_nodes(forest, 0, forest.num_trees);
  std::vector<std::vector<int64>> indices(5, exactly<int64>(count));
  std::vector<std::vector<float>> numbers(4, exactly<float>(count));
  auto actions = exactly<char>(count * forest.blocks[kSearchRoot].actions.action_bytes);
  auto slots = exactly<int>(count);
  auto kinds = exactly<unsigned char>(count);
  const NodeArrays arrays = {indices[0].data(), indices[1].data(), actions.data(),
                             indices[2].data(), indices[3].data(), indices[4].data(),
                             numbers[0].data(), numbers[1].data(), numbers[2].data(),
                             numbers[3].data(), slots.data(),      kinds.data()};
  cpu::export_trees(forest, 0, forest.num_trees, arrays, false);
  for (int64 entry = 0; entry < count; ++entry) {
    expect(arrays.parent[entry] < entry, "parents come first");
  }
  expect(cpu::principal_line(forest, 0, kNone).front() == kRoot, "a line starts at the root");
}

void search_again(const OwnedForest& forest, float scale) {
  Description description = forest.description;
  auto columns = exactly<int64>(forest.num_trees);
  std::generate(columns.begin(), columns.end(), [] { return between(-1, 3); });
  auto subtrees = exactly<cpu::Subtree>(forest.num_trees);
  const int64* outcomes = forest.settings.chance ? columns.data() : nullptr;
  description.max_nodes =
      cpu::find_subtrees(forest, columns.data(), outcomes, between(0, 12), subtrees.data());
  const OwnedForest kept(description);
  auto states = exactly<int64>(forest.num_trees * description.max_nodes);
  auto afterstates = states;
  int64* const old_slots[] = {states.data(), afterstates.data()};
  int slots[kLeafKinds];
  cpu::copy_subtrees(forest, subtrees.data(), kept, old_slots, slots);
  export_all(kept);

  description.max_nodes += forest.settings.num_simulations;
  description.reuses = true;
  search_on_host(OwnedForest(description), &kept, slots, scale);
}

template <class... Arguments>
void emulate(const char* kernel, const Forest& forest, const Arguments&... arguments) {
  const char* const bytes[] = {reinterpret_cast<const char*>(&forest),
                               reinterpret_cast<const char*>(&arguments)...};
  cpu::rule_of(forest).emulate(kernel, bytes);
}

// The bodies of the CUDA kernels, with a NaN now and then. Returns a checksum of the visits.
unsigned search_in_lockstep(const Forest& forest, float scale) {
  const int trees = forest.num_trees;
  emulate("start", forest, roots_from(Outputs(forest, kSearchRoot, trees, scale)));
  auto widths = exactly<int>(forest.settings.num_simulations);
  int64 live = kNone;
  for (int tree = 0; tree < trees; ++tree) {
    if (const int legal = forest.status(tree).num_legal) {
      live = tree;
      cpu::rule_of(forest).widen_calls(forest, legal, widths.data());
    }
  }
  int slot = trees;
  for (size_t i = 0; i < widths.size() && widths[i] > 0; slot += trees * widths[i++]) {
    const Call call(forest, kDecision, trees * widths[i]);
    Outputs outputs(forest, kDecision, trees * widths[i], scale);
    outputs.answers.first_slot = slot;
    if (between(0, 19) == 0) {
      outputs.table[between(0, int(outputs.table.size()) - 1)] = NAN;
    }
    emulate("choose", forest, call.requests, FixedCall{&live, widths[i]});
    emulate("backup", forest, outputs.answers);
    call.check(slot);
  }
  const Summary summary(trees, forest.blocks[kSearchRoot].actions);
  emulate("finish", forest, summary.results);
  unsigned checksum = 0;
  for (const int64 visits : summary.visits) {
    checksum = 31 * checksum + unsigned(visits);
  }
  return checksum;
}

Actions random_actions(int set, int model_width) {
  const bool draws = set == kCategorical || set == kGaussian;
  const int64 bytes = set == kGaussian ? 4 * model_width : set == kGiven ? 3 : 8;
  return {set, draws ? between(1, 18) : model_width, model_width, bytes, set != kGaussian};
}

Description random_description(int trees) {
  Description description = {};
  Settings& settings = description.settings;
  settings.rule = between(0, cpu::baseline_kernels.num_rules - 1);
  // These suit every rule: the first is a count for some, and the fourth a share.
  const float rule_settings[] = {float(between(1, 70)), 50.0f, 0.1f, 0.25f, 0.1f, 0.2f};
  std::copy(std::begin(rule_settings), std::end(rule_settings), settings.rule_settings);
  settings.num_simulations = between(0, 49) == 0 && trees < 10 ? 300 : between(0, 40);
  settings.max_depth = between(1, 12);
  settings.leaves_per_call = between(1, 5);
  settings.explore = between(0, 1);
  settings.chance = between(0, 2) == 0;
  settings.solver = between(0, 3) == 0;
  settings.speculate = between(0, 1) * between(1, 9);
  settings.spare_rows = settings.speculate * between(1, 9);
  settings.discount = settings.temperature = settings.explore_scale = 1.0f;

  const int set = between(0, 1) ? kEveryAction : between(kCategorical, kGiven);
  const int model_width = between(0, 19) == 0 ? 90 : between(1, 20);
  description.actions[kSearchRoot] = random_actions(set, model_width);
  description.actions[kDecision] = random_actions(set, set == kGiven ? between(1, 9) : model_width);
  description.actions[kAfterstate] = random_actions(between(0, 1) * kGiven, between(1, 12));
  description.num_trees = trees;
  description.max_nodes = settings.num_simulations + 1;
  return description;
}

unsigned check_random_search(int trees, float scale) {
  Description description = random_description(trees);
  const OwnedForest forest(description);
  int slots[kLeafKinds] = {trees, 0};
  search_on_host(forest, nullptr, slots, scale);
  export_all(forest);
  search_again(forest, scale);

  Settings& settings = description.settings;
  settings.chance = settings.solver = settings.speculate = 0;
  const bool plans_rounds = std::strstr(cpu::rule_of(forest).name, "Gumbel") != nullptr;
  settings.leaves_per_call = plans_rounds ? settings.leaves_per_call : 1;
  return search_in_lockstep(OwnedForest(description), scale);
}

}  // namespace

int main() {
  check_arithmetic();
  check_thread_account();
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
