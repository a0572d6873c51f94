#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/ops/sampling/source.hpp"
#include "safednn/ops/sampling/spec.hpp"

namespace safednn::detail {

/// The kernels for a sampling that has at least one row.
class SamplingKernels {
 public:
  /// The stages of a split row, besides the passes, which count from 0.
  static constexpr std::int64_t prepare = -1, offer = -2, choose = -3;

  /// Where the blocks of a split row meet.
  struct Scratch {
    TensorRef choices, searches, bins;
  };

  SamplingKernels(const SamplingSpec& spec, const TensorRef& x, const TensorRef& ids,
                  const std::optional<TensorRef>& generator)
      : spec_(spec), x_(x), ids_(ids), generator_(generator) {}

  /// How many blocks should share a row, so that they fill a GPU.
  [[nodiscard]] std::int64_t parts() const {
    constexpr std::int64_t enough_blocks = 1024;
    return std::min({divide_up(spec_.vocabulary(), items * block_threads),
                     std::max<std::int64_t>(enough_blocks / rows(), 1), block_threads});
  }

  /// Of top-k and top-p together.
  [[nodiscard]] std::int64_t passes() const {
    return top_k_passes() + (spec_.top_p() ? digits() : 0);
  }

  [[nodiscard]] Scratch scratch_in(Arena& arena) const {
    constexpr std::int64_t choice_bytes = 16;
    return {arena.take(DataType::uint8, {rows(), parts(), choice_bytes}),
            arena.take(DataType::uint8, {rows(), passes(), search_bytes}),
            arena.take(DataType::int64, {rows(), passes(), block_threads})};
  }

  [[nodiscard]] KernelCall whole_rows() const {
    KernelCall call = start("sampling", whole_row_source, 1);
    call.set_blocks(rows());
    return call;
  }

  /// All the stages have one source, which is compiled once.
  [[nodiscard]] KernelCall split_rows(std::int64_t stage, const Scratch& scratch) const {
    KernelCall call = start("split_sampling", split_row_source, parts());
    call.constant("PREPARE", prepare);
    call.constant("OFFER", offer);
    call.constant("CHOOSE", choose);
    call.constant("SEARCH_BYTES", search_bytes);
    call.int64_argument("stage", stage);
    call.tensor("choices", scratch.choices);
    call.tensor("searches", scratch.searches);
    call.tensor("bins", scratch.bins);
    call.set_blocks(stage == choose ? rows() : rows() * parts());
    return call;
  }

 private:
  static constexpr std::int64_t items = 8, search_bytes = 40;

  [[nodiscard]] std::int64_t rows() const { return ids_.layout.element_count(); }
  [[nodiscard]] std::int64_t digits() const { return Integer(size_of(x_.type)); }
  [[nodiscard]] std::int64_t top_k_passes() const { return spec_.top_k() ? digits() : 0; }

  [[nodiscard]] KernelCall start(const char* name, const char* body,
                                 std::int64_t blocks_per_row) const {
    const std::size_t last = x_.layout.rank() - 1;
    const Iteration loops(ids_.shape(), Layout(ids_.shape()).axis_order(), {x_, ids_});
    KernelCall call(name, body);
    call.use_shared_memory();
    call.checks_values();
    call.define(message("using T = ", x_.type, ";\nusing Real = decltype(widen(T()));\n",
                        // A large logit would swallow the noise of a low temperature in float.
                        "using Score = ", spec_.draws() ? "double" : "Real", ";\n#define DRAWS ",
                        spec_.draws(), "\n#define FILTERS ", passes() > 0));
    call.constant("RANK", Integer(loops.extents.size()));
    call.constant("ITEMS", items);
    call.constant("LANES", widest_pack(x_, x_.shape().extents(), x_.layout.strides(), last));
    call.divisors("extent", loops.extents);
    call.tensor("x", x_);
    call.strides("x", loops.strides[0]);
    call.strides("x_step", {x_.layout.strides()[last]});
    call.tensor("ids", ids_);
    call.strides("ids", loops.strides[1]);
    call.index_argument("vocabulary", spec_.vocabulary());
    call.index_argument("parts", blocks_per_row);
    call.define(logits_source);
    if (generator_) add_noise(call, *generator_);
    if (passes() > 0) add_filters(call);
    return call;
  }

  void add_noise(KernelCall& call, const TensorRef& generator) const {
    call.tensor("random", generator);
    call.int64_argument("draws_per_row", spec_.draws_per_row());
    call.real("temperature", spec_.temperature());
    call.define(random_source);
    call.define(gumbel_source);
  }

  void add_filters(KernelCall& call) const {
    constexpr std::int64_t most_mass = std::int64_t{1} << 62;
    const std::int64_t unit = most_mass / power_of_two_for(spec_.vocabulary(), most_mass);
    call.define(message("using Key = unsigned", digits() == 8 ? " long long;" : ";"));
    call.constant("PASSES", passes());
    call.int64_argument("top_k_passes", top_k_passes());
    call.int64_argument("top_k", spec_.top_k().value_or(0));
    call.real("top_p", spec_.top_p().value_or(1));
    call.real("coldness",
              std::min<double>(1 / spec_.temperature(), std::numeric_limits<float>::max()));
    call.real("unit", static_cast<double>(unit));
    call.define(radix_select_source);
  }

  SamplingSpec spec_;
  TensorRef x_, ids_;
  std::optional<TensorRef> generator_;
};

}  // namespace safednn::detail
