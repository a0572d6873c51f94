#pragma once

// Kernels that write updates to the elements of a table that indices select. A *line* is the
// updates that differ only along the indexed axes, and a *step* is a place in it. Only the updates
// of one line can meet in an element.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/kernels/indices.hpp"
#include "safednn/detail/kernels/running_sum.hpp"

namespace safednn::detail {

/// A thread has one pack of updates. Each kernel is a `visit` of it.
inline constexpr const char* scatter_item_source = R"cuda(
  struct Item {
    const Arguments& a;
    Position<RANK> at;
    index step;

    // From this step of the line to another.
    template <class Steps>
    index way_to(index other, const Steps& stride) const {
      return Position<STEP_RANK>(other, a.step_extent).offset(stride) -
             Position<STEP_RANK>(step, a.step_extent).offset(stride);
    }
    int64_t index_at(index other) const {
      return a.indices[at.offset(a.indices_stride) + way_to(other, a.indices_step_stride)];
    }
    Pack<T, LANES> update_at(index other) const {
      return load<LANES>(a.updates + at.offset(a.updates_stride) +
                         way_to(other, a.updates_step_stride));
    }

    // Negative if the index is out of range.
    int64_t target() const { return is_valid(a, index_at(step)) ? wrapped(a, index_at(step)) : -1; }
    auto* element(int64_t target) const { return a.y + at.offset(a.y_stride) + target * a.pitch; }
  };

  __forceinline__ void visit(const Arguments& a, const Item& item);

  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    const Position<RANK> at(i, a.extent);
    visit(a, {a, at, at.offset(a.step_stride)});
  }
)cuda";

inline constexpr const char* scatter_atomically_source = R"cuda(
  void visit(const Arguments& a, const Item& item) {
    const int64_t target = item.target();
    if (target < 0) return;
    atomicAdd((Atomic*)item.element(target), Atomic(widen(item.update_at(item.step)[0])));
  }
)cuda";

/// Leaves the last step that selects each element in the notes, which start as zeros.
inline constexpr const char* scatter_claim_source = R"cuda(
  void visit(const Arguments& a, const Item& item) {
    const int64_t target = item.target();
    if (target >= 0) atomicMax(a.notes + item.at.offset(a.notes_stride) + target, Note(item.step));
  }
)cuda";

inline constexpr const char* scatter_claimed_source = R"cuda(
  void visit(const Arguments& a, const Item& item) {
    const int64_t target = item.target();
    if (target >= 0 && (a.notes + item.at.offset(a.notes_stride))[target] == item.step)
      store(item.element(target), item.update_at(item.step));
  }
)cuda";

inline constexpr const char* scatter_targets_source = R"cuda(
  void visit(const Arguments& a, const Item& item) {
    a.notes[item.at.offset(a.notes_stride) + item.step] = Note(item.target());
  }
)cuda";

/// What one thread adds to its element, in a fixed order.
inline constexpr const char* scatter_total_source = R"cuda(
  struct Total {
    RunningSum lanes[LANES];

    void add(const Pack<T, LANES>& terms) {
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) lanes[lane].add(Sum(widen(terms[lane])));
    }
    // The table may be float for updates of 16 bits.
    template <class Y>
    void add_to(Y* element) const {
      Pack<Y, LANES> pack = load<LANES>(element);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        const Sum sum = lanes[lane].plus(Sum(widen(pack[lane])));
        if constexpr (same<Y, T>)
          pack.lane[lane] = rounded(sum);
        else
          pack.lane[lane] = sum;
      }
      store(element, pack);
    }
  };
)cuda";

/// The notes are each line's targets, sorted, and `order` has their steps. The thread at the start
/// of a run of equal targets sums it.
inline constexpr const char* scatter_sorted_source = R"cuda(
  void visit(const Arguments& a, const Item& item) {
    const index line = item.at.offset(a.notes_stride);
    const Note* const targets = a.notes + line;
    const Note target = targets[item.step];
    if (target < 0 || (item.step > 0 && targets[item.step - 1] == target)) return;
    index end = item.step + 1;
    for (index high = a.steps; end < high;) {
      const index middle = end + (high - end) / 2;
      if (targets[middle] == target)
        end = middle + 1;
      else
        high = middle;
    }
    Total total;
#pragma unroll 8
    for (index i = item.step; i < end; ++i) total.add(item.update_at(index(a.order[line + i])));
    total.add_to(item.element(target));
  }
)cuda";

/// Each thread looks through its line. Of those with one target, the last writes it.
inline constexpr const char* scatter_searching_source = R"cuda(
  void visit(const Arguments& a, const Item& item) {
    const int64_t target = item.target();
    if (target < 0) return;
    const auto meets = [&](index other) { return wrapped(a, item.index_at(other)) == target; };
    for (index later = item.step + 1; !DISTINCT && later < index(a.steps); ++later) {
      if (meets(later)) return;
    }
    if (!ADDS) return store((T*)item.element(target), item.update_at(item.step));
    Total total;
    for (index other = DISTINCT ? item.step : 0; other <= item.step; ++other) {
      if (meets(other)) total.add(item.update_at(other));
    }
    total.add_to(item.element(target));
  }
)cuda";

/// The kernels for some `updates`, which have the selection's shape and are not empty. Some keep
/// `notes`: a packed matrix of integers, with a row for each of the `lines()`.
class ScatterKernels {
 public:
  ScatterKernels(const Indexing& indexing, const IndexRule& rule, const TensorRef& indices,
                 const TensorRef& updates, const TensorRef& y)
      : indexing_(indexing),
        rule_(rule),
        indices_(indices.as(indexing.in_indices(indices.layout))),
        updates_(updates),
        y_(y),
        lines_(updates.shape()),
        steps_(updates.shape()) {
    for (std::size_t axis = 0; axis < lines_.rank(); ++axis) {
      const bool indexed = indexing.is_indexed(axis);
      if (!indexed) steps_ = steps_.with(axis, 1);
      if (indexed || indices_.layout.strides()[axis] == 0) lines_ = lines_.with(axis, 1);
    }
  }

  /// Lines whose indices are a broadcast count as one.
  [[nodiscard]] std::int64_t lines() const noexcept { return lines_.element_count(); }
  [[nodiscard]] std::int64_t steps() const noexcept { return steps_.element_count(); }

  /// Adds to `sums`, which is `y` or stands in for it.
  [[nodiscard]] KernelCall add_atomically(const TensorRef& sums) const {
    KernelCall call = start("scatter_add", scatter_atomically_source, Each::element, sums);
    call.define(
        message("using Atomic = ", is_floating_point(sums.type) ? name_of(sums.type) : "Sum", ';'));
    return call;
  }

  /// The rows of `claims` are as long as the table's axis.
  [[nodiscard]] KernelCall claim(const TensorRef& claims) const {
    return start("scatter_claim", scatter_claim_source, Each::index, y_, claims);
  }
  [[nodiscard]] KernelCall store_claimed(const TensorRef& claims) const {
    return start("scatter_claimed", scatter_claimed_source, Each::pack, y_, claims);
  }

  /// The rows of `targets` and `order` have `steps()` entries.
  [[nodiscard]] KernelCall list_targets(const TensorRef& targets) const {
    return start("scatter_targets", scatter_targets_source, Each::index, y_, targets);
  }
  [[nodiscard]] KernelCall add_sorted(const TensorRef& targets, const TensorRef& order) const {
    KernelCall call = start("scatter_sorted", message(scatter_total_source, scatter_sorted_source),
                            Each::pack, y_, targets);
    call.tensor("order", order);
    return call;
  }

  /// Takes time in the square of `steps()`, unless the indices of each line are `distinct`.
  [[nodiscard]] KernelCall search(bool adds, bool distinct) const {
    KernelCall call =
        start("scatter", message(scatter_total_source, scatter_searching_source), Each::pack, y_);
    call.constant("ADDS", adds ? 1 : 0);
    call.constant("DISTINCT", distinct ? 1 : 0);
    return call;
  }

 private:
  /// What there is a thread for.
  enum class Each : std::uint8_t { index, element, pack };

  /// In the selection's shape, `pitch` times the number of each element's place in `part`.
  [[nodiscard]] TensorRef numbered(const Shape& part, std::int64_t pitch) const {
    Integers strides = Layout(part).broadcast_to(updates_.shape()).strides();
    for (std::int64_t& stride : strides) stride *= pitch;
    return indices_.as(Layout::strided(updates_.shape(), strides));
  }

  [[nodiscard]] KernelCall start(const char* name, const std::string& body, Each each,
                                 const TensorRef& table,
                                 const std::optional<TensorRef>& notes = {}) const {
    Shape shape = updates_.shape();
    for (std::size_t axis = 0; each == Each::index && axis < shape.rank(); ++axis)
      shape = shape.with(axis, lines_[axis] * steps_[axis]);
    std::vector tensors{in_table(indexing_, table), updates_, indices_, numbered(steps_, 1)};
    if (notes) tensors.push_back(numbered(lines_, notes->shape()[1]));
    Iteration loops(shape, (each == Each::index ? indices_ : updates_).layout.axis_order(),
                    tensors);
    const std::int64_t lanes =
        each == Each::pack ? widest_indexed_pack(loops, tensors[0], updates_) : 1;
    loops.coarsen(loops.last(), lanes);
    const Iteration line(steps_, Layout(steps_).axis_order(), {updates_, indices_});

    KernelCall call(name, scatter_item_source + body);
    define_running_sum(call, updates_.type);
    define_index_rule(call, indexing_, rule_);
    call.constant("RANK", Integer(loops.extents.size()));
    call.constant("STEP_RANK", Integer(line.extents.size()));
    call.constant("LANES", lanes);
    call.divisors("extent", loops.extents);
    call.divisors("step_extent", line.extents);
    call.tensor("y", tensors[0]);
    call.strides("y", loops.strides[0]);
    call.int64_argument("pitch", table.layout.strides()[indexing_.axis()]);
    call.tensor("updates", updates_);
    call.strides("updates", loops.strides[1]);
    call.strides("updates_step", line.strides[0]);
    call.tensor("indices", indices_);
    call.strides("indices", loops.strides[2]);
    call.strides("indices_step", line.strides[1]);
    call.strides("step", loops.strides[3]);
    if (notes) {
      call.define(message("using Note = ", notes->type, ';'));
      call.tensor("notes", *notes);
      call.strides("notes", loops.strides[4]);
    }
    call.index_argument("steps", steps());
    call.index_argument("count", loops.count());
    call.set_blocks(divide_up(loops.count(), block_threads));
    return call;
  }

  Indexing indexing_;
  IndexRule rule_;
  TensorRef indices_, updates_, y_;
  Shape lines_, steps_;  // The selection's shape, with 1 on the axes that they do not count along.
};

}  // namespace safednn::detail
