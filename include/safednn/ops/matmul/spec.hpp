#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>

#include "safednn/specs/result_spec.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {
namespace detail {

struct MatmulArguments : BinaryArguments {
  [[nodiscard]] static const char* name() noexcept { return "matmul"; }
};

template <>
inline constexpr std::string_view tag_of<MatmulArguments> = "matmul";

}  // namespace detail

/// A validated product of (..., M, K) and (..., K, N), as NumPy's `matmul`: the leading axes
/// broadcast, and a vector is a row on the left and a column on the right. The output is packed
/// unless given. Made by `matmul<T>()...spec()`.
class MatmulSpec : public detail::BinarySpec {
 public:
  MatmulSpec(DataType type, const detail::MatmulArguments& arguments)
      : BinarySpec(type, arguments) {
    const Shape& a = left().shape();
    const Shape& b = right().shape();
    detail::require(a.rank() > 0 && b.rank() > 0, [&] {
      return detail::message("left is ", a, " and right ", b,
                             ", but a scalar is no matrix. Use arithmetic(Operator::multiply).");
    });
    const std::int64_t columns = a[a.rank() - 1];
    const std::int64_t rows = b[b.rank() > 1 ? b.rank() - 2 : 0];
    detail::require(columns == rows, [&] {
      return detail::message(
          "left ", a, " has ", columns, " columns, but right ", b, " has ", rows,
          " rows. Make them equal; layout.transposed() exchanges the last two axes with no copy.");
    });
    Integers extents = common_extents(2);
    rank_ = extents.size() + 2;
    if (a.rank() > 1) extents.push_back(a[a.rank() - 2]);
    if (b.rank() > 1) extents.push_back(b[b.rank() - 1]);
    place_output(arguments, Shape(extents));
  }

  /// The layouts of each tensor, or of its gradient, as batches of matrices of one rank.
  [[nodiscard]] Layout left_matrices(const Layout& layout) const {
    return detail::of_rank(layout, rank_);
  }
  [[nodiscard]] Layout right_matrices(const Layout& layout) const {
    return detail::of_rank(layout.rank() == 1 ? layout.unsqueezed(1) : layout, rank_);
  }
  [[nodiscard]] Layout output_matrices(Layout layout) const {
    if (left().rank() == 1) layout = layout.unsqueezed(rank_ - 2);
    return right().rank() == 1 ? layout.unsqueezed(rank_ - 1) : layout;
  }

  friend std::ostream& operator<<(std::ostream& out, const MatmulSpec& spec) {
    return out << spec.describe("matmul");
  }

 private:
  std::size_t rank_ = 2;
};

}  // namespace safednn
