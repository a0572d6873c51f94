#pragma once

// One object for an operation whose batch size or length changes from call to call.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/operand_layouts.hpp"

namespace safednn {

class DynamicOptions {
 public:
  /// At most this many shapes stay planned: 256 unless told. The one unused longest makes room.
  [[nodiscard]] DynamicOptions capacity(Integer shapes) const {
    detail::require(shapes >= 1, [&] {
      return detail::message("capacity(", +shapes,
                             ") is under 1. Give the number of shapes to keep.");
    });
    return detail::changed(*this, &DynamicOptions::capacity_, static_cast<std::size_t>(shapes));
  }

  /// A new shape takes the route and the engines of the nearest one that chose its own, if their
  /// sizes are within `factor` of each other. That is much quicker than choosing, and a little
  /// slower to run.
  [[nodiscard]] DynamicOptions borrow_nearest(double factor = 2) const {
    detail::require(!detail::is_nan(factor) && factor >= 1, [&] {
      return detail::message("borrow_nearest(", factor,
                             ") is under 1. Give the ratio of sizes, such as 2.");
    });
    return detail::changed(*this, &DynamicOptions::reach_, factor);
  }

 private:
  template <class>
  friend class Dynamic;

  std::size_t capacity_ = 256;
  double reach_ = 0;
};

/// Plans an `Op` for each shape when it first meets it, which is refused during a capture. All its
/// shapes share one generator, and one set of weights. Made by `dynamic()`. Move-only. Serves one
/// thread at a time, as its context does.
template <class Op>
class Dynamic {
  using Layouts = detail::OperandLayouts;

 public:
  /// `describe` takes the layouts of the first `count` operands, and returns a builder.
  template <class Describe, std::size_t... operand>
  Dynamic(const Context& gpu, Describe describe, std::index_sequence<operand...> /*count*/,
          const DynamicOptions& options, SourceLocation where)
      : state_(std::make_unique<State>(gpu, options, sizeof...(operand))) {
    state_->build = [describe = std::move(describe), where](const State& state,
                                                            const Layouts& layouts) {
      return std::make_shared<const Op>(describe(layouts[operand]...)
                                            .with_hints(state.hints, state.first.get())
                                            .build(state.gpu, where));
    };
  }

  /// The operation for these layouts, with all its calls. It stays valid while it is held.
  template <class... More>
  [[nodiscard]] std::shared_ptr<const Op> at(const Layout& first, const More&... more) {
    const detail::ThreadGuard guard = guard_thread();
    return find({first, more...});
  }

  /// As those of `Op`. Named operands go in an `sd::Extras<T>{...}`, if they are several.
  template <class... Operands>
  [[nodiscard]] auto operator()(Operands&&... operands) {
    const detail::ThreadGuard guard = guard_thread();
    return (*find(Layouts::leading(state().count, operands...)))(
        std::forward<Operands>(operands)...);
  }
  template <class... Operands>
  void forward(Operands&&... operands) {
    const detail::ThreadGuard guard = guard_thread();
    find(Layouts::leading(state().count, operands...))
        ->forward(std::forward<Operands>(operands)...);
  }

  /// Plans `layouts_of(size)` for every `step`th size from `first`, and for `last`. That returns a
  /// layout, or a tuple of them. Returns the most workspace that these need, which from then on
  /// bounds that of every shape between the two ends.
  template <class LayoutsOf>
  std::size_t warm_up(Integer first, Integer last, const LayoutsOf& layouts_of, Integer step = 1) {
    const detail::ThreadGuard guard = guard_thread();
    State& all = state();
    detail::require(0 <= first && first <= last && step >= 1, [&] {
      return detail::message("warm_up: cannot go from ", +first, " to ", +last, " in steps of ",
                             +step, ". Give 0 <= first <= last, and a step of 1 or more.");
    });
    const std::int64_t steps = detail::divide_up<std::int64_t>(last - first, step);
    detail::require(static_cast<std::size_t>(steps) < all.options.capacity_, [&] {
      return detail::message(
          "warm_up: that is ", static_cast<std::size_t>(steps) + 1, " shapes, but only ",
          all.options.capacity_,
          " are kept. Give a larger step, or raise DynamicOptions().capacity().");
    });
    Range range{Layouts(layouts_of(+first)), Layouts(layouts_of(+last)), 0};
    for (std::int64_t i = steps; i >= 0;
         --i) {  // The largest first, so that the workspace grows once.
      const Layouts layouts(layouts_of(i == steps ? +last : first + i * step));
      range.workspace_bytes = std::max(range.workspace_bytes, find(layouts)->workspace_bytes());
    }
    for (const auto& [layouts, live] : all.live) {
      if (layouts.is_between(range.low, range.high))
        range.workspace_bytes = std::max(range.workspace_bytes, live.op->workspace_bytes());
    }
    all.ranges.push_back(range);
    return range.workspace_bytes;
  }

  /// The most that any shape has needed so far.
  [[nodiscard]] std::size_t workspace_bytes() const { return state().workspace_bytes; }

  /// How many shapes are planned now.
  [[nodiscard]] std::size_t size() const { return state().live.size(); }

 private:
  struct Live {
    std::shared_ptr<const Op> op;
    std::uint64_t last_use;
  };

  struct PlannedShape {
    Layouts layouts;
    std::string recipes;
  };

  struct Range {
    Layouts low, high;
    std::size_t workspace_bytes;
  };

  struct State {
    State(const Context& its_gpu, const DynamicOptions& its_options, std::size_t operands)
        : gpu(its_gpu.share()),
          options(its_options),
          count(operands),
          hints{PlanCache::in_memory(8 << 20), its_options.reach_ > 0, {}} {}

    Context gpu;
    DynamicOptions options;
    std::size_t count;
    detail::DynamicHints hints;
    std::function<std::shared_ptr<const Op>(const State&, const Layouts&)> build;
    std::shared_ptr<const Op> first;
    std::map<Layouts, Live> live;
    std::vector<PlannedShape> planned_shapes;  // Oldest first.
    std::vector<Range> ranges;
    std::uint64_t uses = 0;
    std::size_t workspace_bytes = 0;
  };

  [[nodiscard]] State& state() const { return *detail::alive(state_, "Dynamic"); }
  [[nodiscard]] detail::ThreadGuard guard_thread() const {
    return detail::ThreadGuard(state().gpu.state()->user);
  }

  /// Allocates nothing for a shape that is planned.
  const std::shared_ptr<const Op>& find(const Layouts& layouts) {
    State& all = state();
    auto found = all.live.find(layouts);
    if (found == all.live.end()) {
      std::shared_ptr<const Op> op = plan(layouts);
      if (all.live.size() == all.options.capacity_) evict();
      found = all.live.emplace(layouts, Live{std::move(op), 0}).first;
    }
    found->second.last_use = ++all.uses;
    return found->second.op;
  }

  std::shared_ptr<const Op> plan(const Layouts& layouts) {
    State& all = *state_;
    detail::require(layouts.size() == all.count, [&] {
      return detail::message(
          "dynamic: its function takes ", all.count, " layout(s), but there are ", layouts.size(),
          ". Give one for each; where a call does not start with them, use at().");
    });
    detail::require(!all.gpu.stream().is_capturing(), [&] {
      return detail::message("dynamic: ", layouts[0],
                             " is a new shape, and cannot be planned while the stream is being ",
                             "captured. Call warm_up() or at() before the capture.");
    });
    all.hints.recipes = nearest_recipes(layouts);
    all.hints.workspace_bound = std::numeric_limits<std::size_t>::max();
    for (const Range& range : all.ranges) {
      if (layouts.is_between(range.low, range.high))
        all.hints.workspace_bound = std::min(all.hints.workspace_bound, range.workspace_bytes);
    }
    std::shared_ptr<const Op> op = all.build(all, layouts);

    if (!all.first) all.first = op;
    all.workspace_bytes = std::max(all.workspace_bytes, op->workspace_bytes());
    const Report& report = op->state().report;
    if (all.hints.may_borrow && report.origin != Origin::borrowed) {
      if (all.planned_shapes.size() == std::max<std::size_t>(all.options.capacity_, 256))
        all.planned_shapes.erase(all.planned_shapes.begin());
      all.planned_shapes.push_back({layouts, detail::recipe_text(report)});
    }
    return op;
  }

  [[nodiscard]] std::string nearest_recipes(const Layouts& layouts) const {
    const PlannedShape* nearest = nullptr;
    double least = std::min(state_->options.reach_, std::numeric_limits<double>::max());
    for (const PlannedShape& shape : state_->planned_shapes) {
      const double factor = layouts.factor_from(shape.layouts);
      if (factor > least) continue;
      least = factor;
      nearest = &shape;
    }
    return nearest != nullptr ? nearest->recipes : std::string();
  }

  void evict() {
    const auto oldest = std::min_element(
        state_->live.begin(), state_->live.end(),
        [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; });
    state_->live.erase(oldest);
  }

  std::unique_ptr<State> state_;
};

/// An operation for changing shapes. `describe` takes the layouts of the first one, two or three
/// operands of a call, and returns the builder for them:
///
///     auto conv = sd::dynamic(gpu, [=](const sd::Layout& x) { return builder.input(x); });
///
/// It is kept, so what it refers to must outlive the result.
template <class Describe>
[[nodiscard]] auto dynamic(const Context& gpu, Describe describe,
                           const DynamicOptions& options = {},
                           SourceLocation where = SourceLocation::current()) {
  using L = const Layout&;
  const auto make = [&](auto builder, auto count) {
    using Op = decltype(std::declval<typename decltype(builder)::type>().build(gpu));
    return Dynamic<Op>(gpu, std::move(describe), count, options, where);
  };
  if constexpr (std::is_invocable_v<const Describe&, L>) {
    return make(std::invoke_result<const Describe&, L>(), std::make_index_sequence<1>());
  } else if constexpr (std::is_invocable_v<const Describe&, L, L>) {
    return make(std::invoke_result<const Describe&, L, L>(), std::make_index_sequence<2>());
  } else {
    static_assert(std::is_invocable_v<const Describe&, L, L, L>,
                  "safednn: dynamic() needs a function that takes one to three const sd::Layout&, "
                  "and returns a builder.");
    return make(std::invoke_result<const Describe&, L, L, L>(), std::make_index_sequence<3>());
  }
}

}  // namespace safednn
