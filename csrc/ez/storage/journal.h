// Undoes changes to a tree, at a cost that grows with the changes and not with the tree.
//
// A simulation may change the header, the rule's data, the nodes on its path and their children,
// and may add nodes. So a walk saves the children of each node that it passes, once.
#pragma once

#include "tree.h"

namespace ez {

class Journal {
 public:
  EZ_FN explicit Journal(const Tree& tree) : tree_(tree) {}

  static EZ_FN int64 bytes_needed(const Forest& forest) {
    const int64 per_node = sizeof(Node) + sizeof(int) + forest.rule_sizes.node_data;
    return sizeof(Start) + forest.max_nodes * per_node + head_bytes(forest);
  }

  EZ_FN void begin() const {
    start() = {tree_.status, tree_.header.num_nodes, 0};
    copy_bytes(saved_head(), tree_.memory, head_bytes(tree_.forest));
    save(kRoot);
    save_children(kRoot);
    for (int i = 0; i < tree_.status.num_leaves; ++i) {
      for (int node = tree_.leaves()[i]; node != kRoot; node = tree_.nodes[node].parent) {
        save_children(tree_.nodes[node].parent);
      }
    }
  }

  EZ_RARE_FN void save_children(int index) const {
    Node& node = tree_.nodes[index];
    if (index < start().num_nodes && !node.children_saved) {
      node.children_saved = true;
      for (const Node& child : tree_.children(node)) {
        save(tree_.index_of(child));
      }
    }
  }

  // The nodes that were added stay readable, with their rows, until others take their places.
  EZ_FN void undo() const {
    const int old_nodes = start().num_nodes;
    for (int index = old_nodes; index < tree_.header.num_nodes; ++index) {
      const Node& added = tree_.nodes[index];
      if (added.parent < old_nodes) {
        tree_.row(added.parent).logits()[added.action] = added.logit;
      }
    }
    for (int i = 0; i < start().num_saved; ++i) {
      const int index = saved_indices()[i];
      tree_.nodes[index] = saved_nodes()[i];
      tree_.nodes[index].children_saved = false;
      copy_node_data(tree_.node_bytes(index), saved_data(i));
    }
    copy_bytes(tree_.memory, saved_head(), head_bytes(tree_.forest));
    tree_.status = start().status;
  }

 private:
  struct alignas(64) Start {
    Status status;
    int num_nodes;
    int num_saved;
  };

  // The header, the rule's data for the tree, and the leaves.
  static EZ_FN int64 head_bytes(const Forest& forest) { return forest.layout.root_row; }

  EZ_FN void save(int index) const {
    const int i = start().num_saved++;
    saved_indices()[i] = index;
    saved_nodes()[i] = tree_.nodes[index];
    copy_node_data(saved_data(i), tree_.node_bytes(index));
  }

  EZ_FN void copy_node_data(char* to, const char* from) const {
    if (tree_.forest.rule_sizes.node_data != 0) {
      copy_bytes(to, from, tree_.forest.rule_sizes.node_data);
    }
  }

  EZ_FN Start& start() const { return *tree_.array<Start>(tree_.forest.layout.journal); }
  EZ_FN Node* saved_nodes() const { return reinterpret_cast<Node*>(&start() + 1); }
  EZ_FN int* saved_indices() const {
    return reinterpret_cast<int*>(saved_nodes() + tree_.forest.max_nodes);
  }
  EZ_FN char* saved_data(int i) const {
    char* all = reinterpret_cast<char*>(saved_indices() + tree_.forest.max_nodes);
    return all + i * tree_.forest.rule_sizes.node_data;
  }
  EZ_FN char* saved_head() const { return saved_data(tree_.forest.max_nodes); }

  const Tree& tree_;
};

}  // namespace ez
