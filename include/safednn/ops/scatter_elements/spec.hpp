#pragma once

#include <optional>
#include <ostream>

#include "safednn/specs/indexing.hpp"

namespace safednn {
namespace detail {

struct ScatterElementsArguments : IndexedArguments {
  std::optional<Layout> updates;
  bool adds = false;

  [[nodiscard]] static const char* name() noexcept { return "scatter_elements"; }
};

}  // namespace detail

/// A validated copy of the input, in any element type, with updates in the elements that indices
/// select. Unless given, the output has its axes in the input's order. An index that is out of
/// range is an error at the next wait for the GPU. Made by `scatter_elements<T>()...spec()`.
class ScatterElementsSpec : public detail::IndexedSpec {
 public:
  ScatterElementsSpec(DataType type, const detail::ScatterElementsArguments& arguments)
      : IndexedSpec(type, arguments, detail::Selects::elements),
        updates_(arguments.updates.value_or(indices().shape())),
        adds_(arguments.adds) {
    detail::require(!trains(), [] {
      return "it has no gradient. Leave out training(); or in a graph, give its operands as "
             "detached().";
    });
    detail::require(updates_.shape() == indices().shape(), [&] {
      return detail::message("updates ", updates_.shape(), " and indices ", indices().shape(),
                             " differ. Give one update for each index: slice() or broadcast_to() "
                             "them.");
    });
    place_output(arguments, input().dense());
  }

  /// As given; otherwise packed.
  [[nodiscard]] const Layout& updates() const noexcept { return updates_; }

  /// Otherwise an update replaces its element, and the last of several wins.
  [[nodiscard]] bool adds() const noexcept { return adds_; }

  friend std::ostream& operator<<(std::ostream& out, const ScatterElementsSpec& spec) {
    return out << spec.describe_indexed(
               detail::ScatterElementsArguments::name(),
               detail::message(", updates ", spec.updates_, spec.adds_ ? ", adding" : ""));
  }

 private:
  Layout updates_;
  bool adds_;
};

}  // namespace safednn
