#pragma once

// The kernel of a `RowReduction`. The order of its sums depends only on the problem, so it is
// deterministic.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/detail/kernels/row_reduction.hpp"
#include "safednn/detail/kernels/row_reduction_code.hpp"
#include "safednn/detail/kernels/row_reduction_source.hpp"

namespace safednn::detail {

/// Lays a row reduction, which is not empty, on a grid.
class RowReductionKernel {
 public:
  explicit RowReductionKernel(const RowReduction& reduction)
      : reduction_(reduction),
        tensors_(tensors_of(reduction)),
        lead_(find_lead()),
        rows_(reduction.shape, axes(/*of_rows=*/true), tensors_),
        terms_(reduction.shape, axes(/*of_rows=*/false), tensors_) {
    const Layout& lead = tensors_[lead_].layout;
    for (const std::int64_t entry : lead.axis_order()) {
      const auto axis = static_cast<std::size_t>(entry);
      if (reduction.shape[axis] > 1 && lead.strides()[axis] > 0)
        across_rows_ = reduction.rows[axis] > 1;
    }
    const auto per_word = [&](std::size_t i) { return 16 / Integer(size_of(tensors_[i].type)); };
    length_ = terms_.count();
    skewed_ = gains_by_skew();
    lanes_ = std::min<std::int64_t>(8, skewed_ ? per_word(lead_) : widest_pack_of(lead_));
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      lanes_of_.push_back({fastest().strides[i][fastest().last()],
                           skewed_ || widest_pack_of(i) >= std::min(lanes_, per_word(i))});
    }
    (across_rows_ ? rows_ : terms_).coarsen(fastest().last(), lanes_);
    const std::int64_t least_teams =
        across_rows_ ? power_of_two_for(rows_.count(), reduction.teams_abreast) : 1;
    // Narrow packs need more of them in flight to fill the memory bus.
    if (lanes_ * Integer(size_of(tensors_[lead_].type)) <= 4 && terms_.count() > 128)
      items_ = terms_.count() > 1024 ? 16 : 8;
    workers_ = power_of_two_for(divide_up(terms_.count(), items_), block_threads / least_teams);
    if (!skewed_ && divide_up(terms_.count(), workers_) == 3) items_ = 3;  // As in rows of 768.
    if (!skewed_) return;
    workers_ = std::max(workers_, 2 * lanes_);  // One for each edge.
    items_ = power_of_two_for(divide_up(terms_.count(), workers_), items_);
  }

  /// How many parts to cut each row into, so that few rows still fill a GPU. Without totals, parts
  /// cost nothing.
  [[nodiscard]] std::int64_t useful_parts(const Capacity& gpu) const {
    const std::int64_t enough_blocks = gpu.multiprocessors * (reduction_.totals.empty() ? 32
                                                              : across_rows_            ? 4
                                                                                        : 8);
    const std::int64_t batches = terms_.count() / (workers_ * items_);
    return std::max<std::int64_t>(
        1, std::min(enough_blocks / blocks(), reduction_.totals.empty() ? batches : batches / 2));
  }

  /// Few, short rows that lie side by side can instead fill a GPU with narrow blocks, in one
  /// launch. This is how many packs such a block has abreast, or 0. Two are a sector.
  [[nodiscard]] std::int64_t narrow_teams(const Capacity& gpu) const {
    constexpr std::int64_t most_packs = 16 * block_threads;
    const std::int64_t teams = std::max<std::int64_t>(
        2, power_of_two_for(divide_up(rows_.count(), gpu.multiprocessors), 16));
    const bool in_words = lanes_ * Integer(size_of(tensors_[lead_].type)) == 16;
    return across_rows_ && in_words && terms_.count() <= most_packs / teams ? teams : 0;
  }

  /// In several `parts`, a row reduction with totals stores the results of each one element further
  /// on.
  [[nodiscard]] KernelCall call(std::int64_t parts = 1) const {
    KernelCall call("fold", row_reduction_source);
    if (reduction_.is_checked) call.checks_values();
    const std::int64_t terms_per_part = divide_up(terms_.count(), parts);
    call.define(message("using Real = ", reduction_.arithmetic(), ';'));
    call.constant("SIXTEEN_BITS", is_16_bit_float(reduction_.inputs.at(0).tensor.type) ? 1 : 0);
    call.define(totals_source + reduction_.definitions);
    call.constant("ACROSS_ROWS", across_rows_ ? 1 : 0);
    call.constant("LANES", lanes_);
    call.constant("ITEMS", std::min(items_, terms_.count()));
    call.constant("WORKERS", workers_);
    call.constant("RESIDENT", terms_per_part <= workers_ * items_ ? 1 : 0);
    add_levels(call, terms_per_part);
    call.constant("HAS_TOTALS", reduction_.totals.empty() ? 0 : 1);
    call.constant("HAS_ELEMENTS", reduction_.elements ? 1 : 0);
    call.constant("SCALED", reduction_.scaling != RowReduction::Scaling::none ? 1 : 0);
    call.constant("ROW_RANK", Integer(rows_.extents.size()));
    call.constant("TERM_RANK", Integer(terms_.extents.size()));
    call.divisors("row_extent", rows_.extents);
    call.divisors("term_extent", terms_.extents);
    call.index_argument("teams", rows_.count());
    call.index_argument("terms", terms_.count());
    call.index_argument("terms_per_part", terms_per_part);
    call.index_argument("part_step", reduction_.totals.empty() ? 0 : 1);
    call.widen_index_for(reduction_.is_indexed ? reduction_.shape.element_count() : 0);
    call.define(message("#define SKEWED ", skewed_ ? 1 : 0));
    if (skewed_) {
      call.strides("lead", rows_.strides[lead_]);
      call.index_argument("length", length_);
    }
    call.strides("i", terms_.strides.back());
    call.index_argument("i_step", lanes_of_.back().step);
    const std::vector<RowAccess> tensors = add_operands(call);
    call.define(row_reduction_basics + RowReductionCode::write(reduction_, tensors));
    call.set_blocks(blocks(), parts);
    add_work(call, terms_per_part);
    return call;
  }

 private:
  /// How a tensor's lanes lie.
  struct Lanes {
    std::int64_t step;
    bool packed;
  };

  /// The inputs, the results, the elements, and last a stand-in whose offsets are the indices.
  static std::vector<TensorRef> tensors_of(const RowReduction& reduction) {
    std::vector<TensorRef> tensors;
    for (const RowReduction::Input& input : reduction.inputs) tensors.push_back(input.tensor);
    for (const RowReduction::Result& result : reduction.results)
      tensors.push_back(result.tensor.broadcast_to(reduction.shape));
    if (reduction.elements) tensors.push_back(reduction.elements->tensor);
    Shape row = reduction.shape;
    for (std::size_t axis = 0; axis < row.rank(); ++axis) {
      if (!reduction.is_indexed || reduction.rows[axis] > 1) row = row.with(axis, 1);
    }
    tensors.push_back({0, DataType::int64, Layout(row).broadcast_to(reduction.shape), 1});
    return tensors;
  }

  /// The threads follow the memory of the first tensor with the most elements of its own.
  [[nodiscard]] std::size_t find_lead() const {
    const auto own_elements = [&](const TensorRef& tensor) {
      std::int64_t count = 1;
      for (std::size_t axis = 0; axis < reduction_.shape.rank(); ++axis)
        count *= tensor.layout.strides()[axis] > 0 ? reduction_.shape[axis] : 1;
      return count;
    };
    std::size_t lead = 0;
    for (std::size_t i = 1; i + 1 < tensors_.size(); ++i) {
      if (own_elements(tensors_[i]) > own_elements(tensors_[lead])) lead = i;
    }
    return lead;
  }

  [[nodiscard]] Integers axes(bool of_rows) const {
    Integers result;
    for (const std::int64_t axis : tensors_[lead_].layout.axis_order()) {
      if ((reduction_.rows[static_cast<std::size_t>(axis)] > 1) == of_rows) result.push_back(axis);
    }
    return result;
  }

  [[nodiscard]] const Iteration& fastest() const noexcept { return across_rows_ ? rows_ : terms_; }
  [[nodiscard]] std::int64_t blocks() const {
    return divide_up(rows_.count(), block_threads / workers_);
  }

  [[nodiscard]] std::int64_t widest_pack_of(std::size_t i) const {
    std::int64_t lanes =
        widest_pack(tensors_[i], fastest().extents, fastest().strides[i], fastest().last());
    for (const std::int64_t stride : (across_rows_ ? terms_ : rows_).strides[i]) {
      while (stride % lanes != 0) lanes /= 2;
    }
    return lanes;
  }

  /// Whether the rows are long runs of memory that only narrow packs would divide, such as 50,257
  /// logits, and all tensors' rows start equally far into a word.
  [[nodiscard]] bool gains_by_skew() const {
    constexpr std::int64_t long_row = 128, narrow_bytes = 4;
    const auto lies_as_the_lead = [&](std::size_t i) {
      return terms_.strides[i][0] == 1 && rows_.strides[i] == rows_.strides[lead_] &&
             tensors_[i].alignment >= default_alignment;
    };
    if (across_rows_ || terms_.extents.size() > 1 || terms_.count() < long_row ||
        !lies_as_the_lead(lead_) ||
        widest_pack_of(lead_) * Integer(size_of(tensors_[lead_].type)) > narrow_bytes)
      return false;
    for (std::size_t i = 0; i + 1 < tensors_.size(); ++i) {
      if (terms_.strides[i][0] != 0 && !lies_as_the_lead(i)) return false;
    }
    return true;
  }

  RowAccess add_tensor(KernelCall& call, const std::string& name, std::size_t i) const {
    const Integers& along_row = terms_.strides[i];
    const bool has_lanes = lanes_of_[i].step != 0;
    call.tensor(name, tensors_[i]);
    call.strides(name, rows_.strides[i]);
    call.strides(name + "_term", along_row);
    call.index_argument(name + "_step", lanes_of_[i].step);
    return {name, tensors_[i].type, has_lanes ? lanes_ : 1, has_lanes && lanes_of_[i].packed,
            along_row == Integers::filled(along_row.size(), 0)};
  }

  void add_work(KernelCall& call, std::int64_t terms) const {
    // Where a tensor's lanes lie apart, each costs a warp up to 32 lines of the cache.
    const auto scattered = [&](std::size_t i) {
      const double lines =
          counted(lanes_of_[i].step) * counted(lanes_ * Integer(size_of(tensors_[i].type))) / 4;
      return lanes_of_[i].step > 1 ? 4 * counted(lanes_) * std::min(lines, 32.0) : 0;
    };
    double per_pack = 8, per_row = 100;
    for (std::size_t i = 0; i < reduction_.inputs.size(); ++i)
      per_pack += counted(4 + 2 * lanes_) + scattered(i);
    for (std::size_t i = 0; i < reduction_.results.size(); ++i)
      per_row += 4 * scattered(reduction_.inputs.size() + i) / counted(workers_);
    const double packs = counted(divide_up(terms, workers_)) *
                         (!reduction_.totals.empty() && reduction_.elements ? 2 : 1);
    call.set_work(per_row + packs * per_pack, 1 + packs / counted(items_));
  }

  void add_levels(KernelCall& call, std::int64_t terms) const {
    constexpr std::int64_t fan_in = 32;
    const std::int64_t stretch = 64 * workers_;
    std::int64_t levels = 1;
    for (std::int64_t rest = divide_up(terms, stretch); rest > 1; rest = divide_up(rest, fan_in))
      ++levels;
    call.constant("STRETCH", stretch);
    call.constant("FAN_IN", fan_in);
    call.constant("LEVELS", reduction_.totals.empty() ? 1 : levels);
  }

  /// Whether no total needs that input, and all rows share it, as they do a layer norm's scale. It
  /// is then in the cache, and would only take registers from the terms.
  [[nodiscard]] bool is_late(std::size_t i) const {
    const auto needs = [&](const RowReduction::Total& total) {
      return total.term.find(reduction_.inputs[i].name) != std::string::npos;
    };
    return reduction_.elements && !reduction_.totals.empty() && rows_.count() > 1 &&
           rows_.strides[i] == Integers::filled(rows_.strides[i].size(), 0) &&
           std::none_of(reduction_.totals.begin(), reduction_.totals.end(), needs);
  }

  [[nodiscard]] std::vector<RowAccess> add_operands(KernelCall& call) const {
    std::vector<RowAccess> all;
    for (const RowReduction::Input& input : reduction_.inputs)
      all.push_back(add_tensor(call, input.name, all.size()));
    for (std::size_t i = 0; i < all.size(); ++i) all[i].is_late = !all[i].per_row && is_late(i);
    const auto add_result = [&](const RowReduction::Result& result) {
      all.push_back(add_tensor(call, message("result", all.size()), all.size()));
      call.int64_argument(all.back().name + "_accumulates", result.accumulates ? 1 : 0);
    };
    for (const RowReduction::Result& result : reduction_.results) add_result(result);
    if (reduction_.elements) add_result(*reduction_.elements);
    for (const auto& [name, value] : reduction_.reals)
      name == reduction_.number ? call.real_at_call(name, value) : call.real(name, value);
    return all;
  }

  const RowReduction& reduction_;
  std::vector<TensorRef> tensors_;
  std::size_t lead_;
  Iteration rows_;  // Both count packs.
  Iteration terms_;
  bool across_rows_ = false;
  bool skewed_ = false;
  std::int64_t length_ = 0;  // Of a row, in elements.
  std::int64_t lanes_ = 1;
  std::vector<Lanes> lanes_of_;
  std::int64_t items_ = 4;
  std::int64_t workers_ = 1;
};

}  // namespace safednn::detail
