#pragma once

#include <ostream>

#include "safednn/specs/indexing.hpp"

namespace safednn {
namespace detail {

inline const char* gather_name(Selects selects) noexcept {
  return selects == Selects::slices ? "gather" : "gather_elements";
}

struct GatherArguments : IndexedArguments {
  Selects selects = Selects::slices;

  [[nodiscard]] const char* name() const noexcept { return gather_name(selects); }
};

}  // namespace detail

/// A validated gather of slices or of elements, in any element type. The output is packed unless
/// given. An index that is out of range is an error at the next wait for the GPU. Made by
/// `gather<T>()...spec()` or `gather_elements<T>()...spec()`.
class GatherSpec : public detail::IndexedSpec {
 public:
  GatherSpec(DataType type, const detail::GatherArguments& arguments)
      : IndexedSpec(type, arguments, arguments.selects) {
    place_output(arguments, indexing().selection());
  }

  friend std::ostream& operator<<(std::ostream& out, const GatherSpec& spec) {
    return out << spec.describe_indexed(detail::gather_name(spec.indexing().selects()), "");
  }
};

}  // namespace safednn
