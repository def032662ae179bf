// Plans a forest's memory. The caller sets a Forest's settings and sizes, plans it, and attaches
// memory; and then does the same for the rows of each kind of leaf, once it knows their width.
#pragma once

#include "journal.h"

namespace ez {

struct Allotter {
  int64 end = 0;

  EZ_FN int64 reserve(int64 count, int64 item_size, int64 alignment) {
    const int64 start = round_up(end, alignment);
    end = start + count * item_size;
    return start;
  }
};

// The bytes that an action set keeps for a node. See actions/.
EZ_FN int64 sample_bytes(int kind, const Actions& actions) {
  switch (actions.set) {
    case kEveryAction:
      return 0;
    case kCategorical:
      return 4 * int64(actions.width);
    case kGaussian:
      if (kind != kSearchRoot) {
        return sizeof(Stream) + 8 * int64(actions.model_width);
      }
  }
  return actions.width * actions.action_bytes;
}

EZ_FN RowBlock plan_row(int kind, const Actions& actions) {
  RowBlock block = {};
  block.actions = actions;
  Allotter row;
  row.reserve(round_up(actions.width, kRowBlock), 4, 4);
  block.samples = row.reserve(sample_bytes(kind, actions), 1, 4);
  block.odds = row.reserve(kind == kAfterstate ? actions.width : 0, 4, 4);
  block.row_size = round_up(row.end, int64(32));
  return block;
}

// Returns the bytes to attach.
EZ_FN int64 plan_forest(Forest& forest, const Actions& root_actions) {
  const Settings& settings = forest.settings;
  Layout& layout = forest.layout;
  RowBlock& root = forest.blocks[kSearchRoot] = plan_row(kSearchRoot, root_actions);
  const bool has_many_visits = forest.reuses || forest.max_nodes >= kManyVisits;

  Allotter tree;
  tree.reserve(sizeof(TreeHeader) + forest.rule_sizes.tree_data, 1, 64);
  layout.leaves = tree.reserve(settings.leaves_per_call, 4, 4);
  layout.root_row = tree.reserve(1, root.row_size, 32);
  layout.root_noise = tree.reserve(round_up(root_actions.width, kRowBlock), 4, 32);
  layout.slots = tree.reserve(forest.max_nodes, 4, 4);
  layout.nodes = tree.reserve(forest.max_nodes, sizeof(Node), 64);
  layout.node_data = tree.reserve(forest.max_nodes, forest.rule_sizes.node_data, 8);
  layout.residuals = tree.reserve(has_many_visits ? forest.max_nodes : 0, 4, 4);
  layout.journal = tree.reserve(settings.speculate ? Journal::bytes_needed(forest) : 0, 1, 64);
  layout.tree_size = root.tree_size = round_up(tree.end, int64(64));

  // A guess chooses whole calls of leaves, so it can run over by one before it is cut back.
  layout.max_requests = settings.leaves_per_call;
  layout.max_requests += settings.speculate ? settings.speculate + settings.leaves_per_call : 0;
  Allotter all;
  all.reserve(forest.num_trees, sizeof(Status), 64);
  layout.requests = all.reserve(int64(forest.num_trees) * layout.max_requests, sizeof(Request), 64);
  layout.trees = all.reserve(forest.num_trees, layout.tree_size, 64);
  return layout.size = all.end;
}

EZ_FN void attach_forest(Forest& forest, char* memory) {
  forest.memory = memory;
  forest.blocks[kSearchRoot].memory = memory + forest.layout.trees + forest.layout.root_row;
}

// Returns the bytes to put at `forest.blocks[kind].memory`, aligned to 64.
EZ_FN int64 plan_rows(Forest& forest, int kind, const Actions& actions) {
  const Settings& settings = forest.settings;
  RowBlock& block = forest.blocks[kind] = plan_row(kind, actions);
  Allotter tree;
  tree.reserve(forest.max_nodes, block.row_size, 64);
  if (settings.speculate) {
    const int64 floats = (actions.set == kGaussian ? 2 : 1) * int64(actions.model_width);
    const int64 candidates = actions.set == kGiven ? sample_bytes(kind, actions) : 0;
    const int64 capacity = int64(settings.num_simulations) + settings.spare_rows;
    block.answer_size = round_up<int64>(sizeof(StoredAnswer) + 4 * floats + candidates, 8);
    block.answers = tree.reserve(capacity, block.answer_size, 8);
    block.num_buckets = int(capacity + capacity / 2 + 1);
    block.buckets = tree.reserve(1 + block.num_buckets, 4, 4);
  }
  block.tree_size = round_up(tree.end, int64(64));
  return forest.num_trees * block.tree_size;
}

}  // namespace ez
