#pragma once

// What gathers and scatters share: which elements of a table some indices select.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

enum class Selects : std::uint8_t {
  slices,   ///< The axes of the indices take the place of the table's axis.
  elements  ///< The indices have the table's rank, and each replaces one coordinate.
};

/// Each element of the selection is at `index * pitch` along the table's `axis()`, from an offset
/// that `in_table` gives.
class Indexing {
 public:
  /// Throws `InvalidArgument` if the shapes do not belong together.
  Indexing(Selects selects, const Shape& table, const Shape& indices, std::int64_t axis);

  [[nodiscard]] Selects selects() const noexcept { return selects_; }
  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }

  /// The table's, along `axis()`.
  [[nodiscard]] std::int64_t extent() const noexcept { return extent_; }
  [[nodiscard]] const Shape& selection() const noexcept { return selection_; }

  /// Whether this axis of the selection is one of those that stand for the table's `axis()`.
  [[nodiscard]] bool is_indexed(std::size_t axis) const noexcept {
    return axis >= axis_ && axis < axis_ + indexed_rank_;
  }

  /// In the selection's shape: where each element would be if its index were 0.
  [[nodiscard]] Layout in_table(const Layout& table) const;

  /// In the selection's shape: where each element's index is.
  [[nodiscard]] Layout in_indices(const Layout& indices) const;

 private:
  Selects selects_;
  std::size_t axis_, indexed_rank_;
  std::int64_t extent_;
  Shape selection_;
};

struct IndexedArguments : UnaryArguments {
  std::optional<Layout> indices;
  DataType index_type = DataType::int32;
  std::optional<std::int64_t> axis;
};

/// The base of a spec whose input is such a table, in any element type.
class IndexedSpec : public UnarySpec {
 public:
  [[nodiscard]] const Layout& indices() const noexcept { return indices_; }
  [[nodiscard]] DataType index_type() const noexcept { return index_type_; }
  [[nodiscard]] std::size_t axis() const noexcept { return indexing_.axis(); }
  [[nodiscard]] const Indexing& indexing() const noexcept { return indexing_; }

 protected:
  IndexedSpec(DataType type, const IndexedArguments& arguments, Selects selects);

  /// As `UnarySpec::describe`, with the indices and the axis before the `settings`.
  [[nodiscard]] std::string describe_indexed(const char* name, const std::string& settings) const;

 private:
  Layout indices_;
  DataType index_type_;
  Indexing indexing_;
};

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/indexing-inl.hpp"
#endif
