#pragma once

#include <cstdint>
#include <optional>

#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/specs/scores.hpp"

namespace safednn::detail {

/// What the rows of a tensor stand for. Those of self attention's input stand for both.
enum class Rows : std::uint8_t { queries, keys, both };

/// What `Scores` needs besides the products.
struct ScoreTensors {
  std::optional<TensorRef> bias, mask, query_lengths, key_lengths, random;
  std::optional<TensorRef> query_offsets{}, key_offsets{}, pages{}, slopes{}, sinks{};
};

/// One attention, on tensors that a route has placed. Its own are (B, H, S, D).
struct AttentionPass : ScoreTensors {
  struct Gradients {
    TensorRef d_o, dq, dk, dv;
  };

  Scores scores;
  TensorRef q, k, v, o;

  /// (B, H, queries, 1): the log of each row's sum of exponentials. It is plus infinity, which
  /// makes cuDNN pass the row over, for one that sees nothing or is swamped. Forward writes it, if
  /// it is there.
  std::optional<TensorRef> statistics{};

  /// (B, H, queries, 2). A row is swamped if an offset, such as a mask of -1e9 on all its keys,
  /// takes its statistic past `swamping_score`. Its maximum and its total are then kept apart here.
  /// The total of a row that sees nothing is 0.
  std::optional<TensorRef> swamped{};

  std::optional<Gradients> gradients{};  ///< If so, this is the backward pass.

  /// Of rank 4, if the bias gets one.
  std::optional<TensorRef> bias_gradient{};

  /// For that: (B, H, queries, keys), and zeros before. The kernel that has dQ writes them, if they
  /// are there.
  std::optional<TensorRef> score_gradients{};

  /// The rows of blind queries and of unseen keys hold zeros. Otherwise they may hold anything.
  bool unused_rows_are_zero = false;

  /// How many query heads share a key head.
  [[nodiscard]] std::int64_t group() const { return q.shape()[1] / k.shape()[1]; }
};

class Route;

/// Adds the steps of one way to compute it.
using AttentionWriter = void (*)(Route&, const AttentionPass&);

}  // namespace safednn::detail
