// Connect Four as a simulator for ez::uct_search. A copy of the object is a snapshot.
#pragma once

#include <cstdint>

#include "cpu/uct_search.h"

class ConnectFour {
 public:
  static constexpr int kColumns = 7;
  static constexpr int kRows = 6;

  int num_actions() const { return kColumns; }

  bool done() const { return done_; }

  bool is_legal(int column) const {
    return !done_ && column >= 0 && column < kColumns && !(all_ & cell(column, kRows - 1));
  }

  int list_legal(int* actions) const {
    int count = 0;
    for (int column = 0; column < kColumns; ++column) {
      if (is_legal(column)) {
        actions[count++] = column;
      }
    }
    return count;
  }

  ez::Transition step(int column) {
    // Adding the bottom cell carries up through the column's discs to its first empty cell.
    const Board disc = (all_ + cell(column, 0)) & ~all_;
    const Board played = movers_ | disc;
    all_ |= disc;
    movers_ = all_ ^ played;
    num_discs_ += 1;

    const bool won = has_four(played);
    done_ = won || num_discs_ == kColumns * kRows;
    return {won ? 1.0f : 0.0f, done_, /*switch_player=*/true};
  }

 private:
  // A bit for each cell, column by column. A spare bit above each column keeps lines from wrapping.
  using Board = std::uint64_t;
  static constexpr int kStride = kRows + 1;

  static Board cell(int column, int row) { return Board{1} << (column * kStride + row); }

  static bool has_four(Board discs) {
    for (const int direction : {1, kStride - 1, kStride, kStride + 1}) {
      const Board pairs = discs & (discs >> direction);
      if (pairs & (pairs >> 2 * direction)) {
        return true;
      }
    }
    return false;
  }

  Board all_ = 0;
  Board movers_ = 0;  // The discs of the player to move.
  int num_discs_ = 0;
  bool done_ = false;
};
