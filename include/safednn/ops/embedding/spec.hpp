#pragma once

#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct EmbeddingArguments : ResultArguments {
  std::optional<Layout> indices, table;
  DataType index_type = DataType::int32;

  [[nodiscard]] static const char* name() noexcept { return "embedding"; }
};

}  // namespace detail

/// A validated look-up of rows in a table (rows, width), by indices of any shape. The output has
/// that shape and then the width, and is packed unless given. An index outside the table is an
/// error at the next wait for the GPU. Made by `embedding<T>()...spec()`.
class EmbeddingSpec : public detail::ResultSpec {
 public:
  EmbeddingSpec(DataType type, const detail::EmbeddingArguments& arguments)
      : ResultSpec(type, arguments),
        indices_(detail::given(arguments.indices, "indices")),
        table_(detail::given(arguments.table, "table")),
        index_type_(arguments.index_type) {
    detail::require(!is_floating_point(index_type_), [&] {
      return detail::message("the indices hold ", index_type_,
                             ". Give integers, such as int32_t, and then the table.");
    });
    detail::require(table_.rank() == 2 && !table_.shape().empty(), [&] {
      return detail::message("table is ", table_.shape(),
                             ". Give (rows,width), with at least one of each.");
    });
    Integers extents = indices_.shape().extents();
    extents.push_back(table_.shape()[1]);
    place_output(arguments, Shape(extents));
  }

  [[nodiscard]] const Layout& indices() const noexcept { return indices_; }
  [[nodiscard]] DataType index_type() const noexcept { return index_type_; }
  [[nodiscard]] const Layout& table() const noexcept { return table_; }

  /// As the table, with any broadcast filled out.
  [[nodiscard]] Layout table_gradient() const {
    return detail::gradient_layout("the table's gradient", std::nullopt, table_, true);
  }

  friend std::ostream& operator<<(std::ostream& out, const EmbeddingSpec& spec) {
    return out << "embedding<" << spec.type() << ">: " << spec.index_type_ << " indices "
               << spec.indices_ << ", table " << spec.table_ << ", output " << spec.output()
               << spec.describe_training();
  }

 private:
  Layout indices_, table_;
  DataType index_type_;
};

}  // namespace safednn
