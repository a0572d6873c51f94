#pragma once

// One object for an operation whose batch size or length changes from call to call.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "safednn/ops/common/operand_layouts.hpp"
#include "safednn/planning/operation.hpp"

namespace safednn {

class DynamicOptions {
 public:
  /// At most this many shapes stay planned: 256 by default. The least recently used is evicted.
  [[nodiscard]] DynamicOptions capacity(Integer shapes) const;

  /// A new shape takes the route and the engines of the nearest one that chose its own, if their
  /// sizes are within `factor` of each other. That is much quicker than choosing, and a little
  /// slower to run.
  [[nodiscard]] DynamicOptions borrow_nearest(double factor = 2) const;

 private:
  template <class>
  friend class Dynamic;

  std::size_t capacity_ = 256;
  double reach_ = 0;
};

namespace detail {

/// A `Dynamic` of any operation.
class DynamicShapes {
 public:
  /// Builds the operation for some layouts. It is told of the first that was built, if any.
  using Builder = std::function<std::shared_ptr<const Operation>(
      const Context&, const OperandLayouts&, const DynamicHints&, const Operation*)>;

  DynamicShapes(const Context& gpu, std::size_t capacity, double reach, std::size_t operands,
                Builder build);
  DynamicShapes(DynamicShapes&&) noexcept = default;
  DynamicShapes& operator=(DynamicShapes&&) noexcept = default;
  ~DynamicShapes() = default;

  /// Allocates nothing for a shape that is planned.
  [[nodiscard]] std::shared_ptr<const Operation> find(const OperandLayouts& layouts);

  std::size_t warm_up(std::int64_t first, std::int64_t last, std::int64_t step,
                      FunctionRef<OperandLayouts(std::int64_t)> layouts_of);

  [[nodiscard]] std::size_t operand_count() const noexcept { return operands_; }
  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] std::size_t size() const;

 private:
  [[nodiscard]] ShapeCache<OperandLayouts>& cache() const { return *alive(cache_, "Dynamic"); }

  [[nodiscard]] const OperandLayouts& checked(const OperandLayouts& layouts) const;

  std::shared_ptr<ShapeCache<OperandLayouts>> cache_;
  std::size_t operands_;
};

}  // namespace detail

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
      : shapes_(gpu, options.capacity_, options.reach_, sizeof...(operand),
                [describe = std::move(describe), where](const Context& on, const Layouts& layouts,
                                                        const detail::DynamicHints& hints,
                                                        const detail::Operation* first) {
                  return std::make_shared<const Op>(
                      describe(layouts[operand]...)
                          .with_hints(hints, static_cast<const Op*>(first))
                          .build(on, where));
                }) {}

  /// The operation for these layouts, with all its calls. It stays valid while it is held.
  template <class... More>
  [[nodiscard]] std::shared_ptr<const Op> at(const Layout& first, const More&... more) {
    return find({first, more...});
  }

  /// As those of `Op`. Named operands go in an `sd::Extras<T>{...}`, if they are several.
  template <class... Operands>
  [[nodiscard]] auto operator()(Operands&&... operands) {
    return (*find(Layouts::leading(shapes_.operand_count(), operands...)))(
        std::forward<Operands>(operands)...);
  }
  template <class... Operands>
  void forward(Operands&&... operands) {
    find(Layouts::leading(shapes_.operand_count(), operands...))
        ->forward(std::forward<Operands>(operands)...);
  }

  /// Plans `layouts_of(size)` for every `step`th size from `first`, and for `last`. That returns a
  /// layout, or a tuple of them. Returns the most workspace that these need, which from then on
  /// bounds that of every shape between the two ends.
  template <class LayoutsOf>
  std::size_t warm_up(Integer first, Integer last, const LayoutsOf& layouts_of, Integer step = 1) {
    return shapes_.warm_up(first, last, step,
                           [&](std::int64_t size) { return Layouts(layouts_of(size)); });
  }

  /// The most that any shape has needed so far.
  [[nodiscard]] std::size_t workspace_bytes() const { return shapes_.workspace_bytes(); }

  /// How many shapes are planned now.
  [[nodiscard]] std::size_t size() const { return shapes_.size(); }

 private:
  std::shared_ptr<const Op> find(const Layouts& layouts) {
    return std::static_pointer_cast<const Op>(shapes_.find(layouts));
  }

  detail::DynamicShapes shapes_;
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

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/dynamic-inl.hpp"
#endif
