#pragma once

// How the keys of a few queries are shared out among a GPU's blocks and warps.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "safednn/detail/planner/route.hpp"
#include "safednn/ops/attention/split_kernels.hpp"
#include "safednn/ops/attention/tile_products.hpp"

namespace safednn::detail {

/// A short cache takes one kernel, with a cluster for each tile. A long one is balanced over all
/// the SMs by its lengths, and then takes a second kernel.
class SplitKeys {
 public:
  /// For heads in whole words.
  static void write(Route& route, const AttentionPass& pass) {
    const SplitKeys split(pass, route.platform());
    const std::int64_t rows = std::min<std::int64_t>(16, pass.q.shape()[2] * pass.group());
    const std::int64_t warps = split.balanced_warps(),
                       blocks = split.gpu_.multiprocessors * (split.most_warps_ / warps);
    const Shape partials{blocks + split.tiles_.element_count(), rows * pass.v.shape()[3] / 2, 4};
    if (split.is_short() ||
        span_bytes(DataType::float32, partials) + allocation_alignment > route.room())
      return route.add(kernel_step("forward", split.in_clusters()));

    const TensorRef memory = route.scratch(DataType::float32, partials);
    KernelCall first = split.balanced("split_keys", split_keys_source, split.launch_bound(), blocks,
                                      warps, memory);
    // With room for no more blocks than these, every SM gets as many.
    const std::int64_t each = split.shared_bytes_ / (split.most_warps_ / warps + 1);
    first.shape_blocks({32 * warps, std::max(warps * split.warp_bytes_, each)});
    first.set_effort(split.effort(first, counted(blocks), warps));
    route.add(kernel_step("forward", first));

    KernelCall second = split.balanced("merge_keys", merge_keys_source, 64, blocks, warps, memory);
    second.set_effort({});
    route.add(kernel_step("merge", second));
  }

 private:
  SplitKeys(const AttentionPass& pass, const Platform& on)
      : pass_(pass),
        typical_(pass.scores),
        gpu_(on.capacity),
        has_clusters_(on.architecture == 90),
        shared_bytes_(on.shared_bytes() + 1024),
        tiles_(slots_for(pass.scores, Rows::queries, pass.q.shape(), 16, pass.group())),
        row_bytes_(padded_bytes(pass.q) + padded_bytes(pass.v)),
        chunk_(row_bytes_ <= 256 ? 32 : 16),
        warp_bytes_(std::max(2 * chunk_ * row_bytes_, 128 * pass.v.shape()[3])) {
    while (most_warps_ > 1 && most_warps_ * (warp_bytes_ + 1024) + inbox_bytes() > shared_bytes_)
      most_warps_ /= 2;
  }

  static std::int64_t padded_bytes(const TensorRef& heads) {
    const std::int64_t bytes =
        round_up<std::int64_t>(heads.shape()[3] * Integer(size_of(heads.type)), 32);
    return bytes % 128 == 0 ? bytes : bytes + 16;
  }

  [[nodiscard]] std::int64_t inbox_bytes() const {
    return has_clusters_ ? (std::min<std::int64_t>(16, pass_.q.shape()[2] * pass_.group()) *
                                pass_.v.shape()[3] / 2 +
                            8) *
                               16
                         : 0;
  }
  [[nodiscard]] double seen_keys() const { return std::max(typical_.keys * typical_.share, 1.0); }
  [[nodiscard]] double busy_tiles() const {
    return std::ceil(typical_.queries * counted(pass_.group()) / 16) *
           counted(pass_.scores.sequences() * tiles_[1]);
  }

  /// Clusters of over two crowd onto a few GPCs, and so are only for very few tiles.
  [[nodiscard]] std::int64_t cluster_shift() const {
    const double chunks = std::ceil(seen_keys() / counted(chunk_));
    std::int64_t shift = 0;
    while (has_clusters_ && shift < 3 && counted(4 << shift) < chunks &&
           busy_tiles() * counted(shift == 0 ? 2 : 4 << shift) <= counted(gpu_.multiprocessors))
      ++shift;
    return shift;
  }

  /// Whether the most that balancing could save is less than a few times what it costs.
  [[nodiscard]] bool is_short() const {
    const double each =
        seen_keys() * counted(row_bytes_) / counted(std::int64_t{1} << cluster_shift());
    const std::int64_t limit = busy_tiles() > counted(gpu_.multiprocessors) ? 128 << 10
                               : cluster_shift() > 1                        ? 256 << 10
                                                                            : 2 << 20;
    return each <= counted(limit) || pass_.scores.sequences() > 1024 ||
           tiles_.element_count() > 1 << 24;
  }

  /// As many as keep nine in ten blocks busy, if the lengths are alike.
  [[nodiscard]] std::int64_t balanced_warps() const {
    std::int64_t warps = most_warps_;
    for (; warps > 2; warps /= 2) {
      const double splits = counted(gpu_.multiprocessors * most_warps_ / warps) / busy_tiles();
      if (std::floor(splits) >= 0.9 * splits) break;
    }
    return warps;
  }

  /// The registers must leave room for all the warps that shared memory has room for.
  [[nodiscard]] std::int64_t launch_bound() const {
    return row_bytes_ <= 512 && is_16_bit_float(pass_.q.type) ? 384 : 256;
  }

  [[nodiscard]] KernelCall kernel(const char* name, const char* body, std::int64_t threads,
                                  const Shape& blocks, bool balances) const {
    KernelCall call =
        fragments_kernel(name, message(tile_products_source, partial_sums_source, body), pass_,
                         blocks, threads, chunk_);
    use_tensor_cores(call, pass_.q.type);
    call.define(message("#define CHECKS_LATER\n#define BALANCES ", balances ? 1 : 0));
    check_sequences(call, pass_);
    call.await_by_itself();
    call.fit_blocks(1);
    call.constant("STAGE", chunk_);
    call.widen_index_for(4 * gpu_.multiprocessors * most_warps_ * chunk_ +
                         4 * pass_.scores.shape()[3]);
    return call;
  }

  [[nodiscard]] KernelCall balanced(const char* name, const char* body, std::int64_t threads,
                                    std::int64_t blocks, std::int64_t warps,
                                    const TensorRef& partials) const {
    KernelCall call = kernel(name, body, threads, {1, 1, blocks}, true);
    const Effort effort = call.effort();
    call.tensor("partials", partials);
    call.set_effort(effort);  // Few of those are used.
    call.index_argument("most_shares", partials.shape()[0]);
    call.index_argument("partials_per_share", partials.shape()[1]);
    call.divisors("key_heads", {tiles_[1]});
    call.real("blocks_per_head", (counted(blocks) + 0.25) / counted(tiles_[1]));
    call.real("most_splits_per_key", 1 / counted(warps * chunk_));
    return call;
  }

  [[nodiscard]] KernelCall in_clusters() const {
    const auto chunks = static_cast<std::int64_t>(std::ceil(seen_keys() / counted(chunk_)));
    const std::int64_t shift = cluster_shift();
    const auto fitting =
        static_cast<std::int64_t>(8 * counted(gpu_.multiprocessors) / busy_tiles());
    const std::int64_t warps = std::clamp<std::int64_t>(
        std::min(chunks, fitting), 1, std::min<std::int64_t>(most_warps_, shift == 3 ? 4 : 8));
    KernelCall call = kernel("split_keys", split_keys_source, launch_bound(),
                             tiles_.with(2, tiles_[2] << shift), false);
    call.index_argument("cluster_shift", shift);
    // Blocks that start only as others end would just wait for the length twice.
    call.index_argument("warms", has_clusters_ && busy_tiles() * counted(1 << shift) <=
                                                      counted(gpu_.multiprocessors)
                                     ? 1
                                     : 0);
    call.shape_blocks(
        {32 * warps, warps * warp_bytes_ + (shift > 0 ? inbox_bytes() : 0), 1 << shift});
    call.set_effort(effort(call, busy_tiles() * counted(1 << shift), warps));
    return call;
  }

  [[nodiscard]] Effort effort(const KernelCall& call, double blocks, std::int64_t warps) const {
    const double bytes = counted(row_bytes_), keys = seen_keys() * busy_tiles() / blocks;
    const double per_key = std::max(bytes / Capacity::bytes_per_cycle,
                                    (is_16_bit_float(pass_.q.type) ? 0.01 : 0.04) * bytes +
                                        instructions_per_score(pass_.scores) / 4);
    return {call.effort().bytes, blocks,
            500 + 100 * counted(warps) + keys * per_key * (tiles_[2] > 1 ? 1 : 0.5), 4,
            12 / counted(warps)};
  }

  const AttentionPass& pass_;
  TypicalSequence typical_;
  Capacity gpu_;
  bool has_clusters_;
  std::int64_t shared_bytes_;  // Of an SM.
  Shape tiles_;
  std::int64_t row_bytes_, chunk_, warp_bytes_, most_warps_ = 8;
};

}  // namespace safednn::detail
