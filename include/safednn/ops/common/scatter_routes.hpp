#pragma once

// The routes of a scatter, which is also the gradient of a gather and of a top k.

#include <cstdint>
#include <limits>
#include <optional>

#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/kernels/scatter.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/common/sort_steps.hpp"

namespace safednn::detail {

/// What becomes of updates that select the same element.
enum class Duplicates : std::uint8_t {
  last_wins,
  add,
  none  ///< There are none, and each is added.
};

class ScatterRoutes {
 public:
  /// `y` starts as `x`. Without that it is a gradient, which starts as zeros unless `call`
  /// accumulates.
  static void add(CallDefinition& call, const Indexing& indexing, const IndexRule& rule,
                  Duplicates duplicates, const TensorRef& indices, const TensorRef& updates,
                  const TensorRef& y, const std::optional<TensorRef>& x = {}) {
    if (updates.shape().empty())
      return x ? add_map_route(call, y, "x0", {*x}) : add_empty_route(call, y);
    const ScatterRoutes routes({indexing, rule, indices, updates, y}, indexing.extent(), y,
                               call.accumulates() ? y : x);
    const auto search = [=](Route& route) { routes.search(route, duplicates); };
    if (duplicates == Duplicates::none || routes.kernels_.steps() <= longest_search) {
      call.route("direct", search);
      return;
    }
    if (duplicates == Duplicates::last_wins) {
      call.route("claimed", [=](Route& route) { routes.claim(route); });
    } else {
      if (size_of(y.type) > 1)  // There are no atomics on bytes.
        call.route("with atomics", [=](Route& route) { routes.add_atomically(route); });
      // Which is faster depends on the duplicates, and the tuner makes up its indices.
      call.last_resort("sorted", [=](Route& route) { routes.add_sorted(route); });
    }
    call.last_resort("direct", search);
  }

 private:
  /// Up to this many steps, looking through a line takes less than another launch.
  static constexpr std::int64_t longest_search = 16;

  ScatterRoutes(const ScatterKernels& kernels, std::int64_t extent, const TensorRef& y,
                const std::optional<TensorRef>& start)
      : kernels_(kernels), extent_(extent), y_(y), start_(start) {}

  /// Gives `table` the values that `y` starts with.
  void fill(Route& route, const TensorRef& table) const {
    if (!start_) {
      route.add(kernel_step("clear", zero_kernel(table)));
    } else if (start_->buffer != table.buffer) {
      route.copy("copy", *start_, table);
    }
  }

  /// For each line, `length` numbers up to `most`.
  [[nodiscard]] TensorRef notes(Route& route, std::int64_t length, std::int64_t most) const {
    const bool is_wide = most > std::numeric_limits<std::int32_t>::max();
    return route.scratch(is_wide ? DataType::int64 : DataType::int32, {kernels_.lines(), length});
  }

  void search(Route& route, Duplicates duplicates) const {
    fill(route, y_);
    route.add(kernel_step("scatter", kernels_.search(duplicates != Duplicates::last_wins,
                                                     duplicates == Duplicates::none)));
  }

  void claim(Route& route) const {
    const TensorRef claims = notes(route, extent_, kernels_.steps());
    route.add(kernel_step("clear", zero_kernel(claims)));
    route.add(kernel_step("claim", kernels_.claim(claims)));
    fill(route, y_);
    route.add(kernel_step("scatter", kernels_.store_claimed(claims)));
  }

  void add_atomically(Route& route) const {
    const bool rounds = is_floating_point(y_.type);
    require<Unsupported>(!rounds || !route.policy().is_deterministic(),
                         [] { return "is not deterministic"; });
    const DataType type =
        rounds && kernels_.steps() > longest_split ? DataType::float64 : accumulator_of(y_.type);
    const TensorRef sums = type == y_.type ? y_ : route.scratch(type, y_.layout.dense());
    fill(route, sums);
    route.add(kernel_step("scatter", kernels_.add_atomically(sums)));
    if (type != y_.type) route.copy("store", sums, y_);
  }

  void add_sorted(Route& route) const {
    const TensorRef targets = notes(route, kernels_.steps(), extent_);
    const TensorRef sorted = route.scratch(targets.type, targets.layout);
    const TensorRef order = route.scratch(DataType::int64, targets.layout);
    route.add(kernel_step("list", kernels_.list_targets(targets)));
    add_sort_steps(route, {targets, sorted, order, 1, /*smallest=*/true});
    fill(route, y_);
    route.add(kernel_step("scatter", kernels_.add_sorted(sorted, order)));
  }

  ScatterKernels kernels_;
  std::int64_t extent_;
  TensorRef y_;
  std::optional<TensorRef> start_;
};

/// The indices of `spec`, which may have any address.
inline TensorRef declare_indices(CallDefinition& call, const IndexedSpec& spec) {
  return call.operand({"indices", Access::read, spec.index_type(), spec.indices(), 1, "indices"});
}

}  // namespace safednn::detail
