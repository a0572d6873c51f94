#pragma once

// The inputs of a graph whose batch size or length changes from call to call.

#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/integers.hpp"

namespace safednn {

/// An extent: a number, or the name of one that varies. Equal names mean equal extents.
class Dimension {
 public:
  template <class T, std::enable_if_t<detail::is_integer<T>, int> = 0>
  Dimension(T extent) : extent_(Integer(extent)) {}
  Dimension(std::string name) : name_(std::move(name)) {}
  Dimension(const char* name) : name_(name) {}

  [[nodiscard]] bool is_variable() const noexcept { return !name_.empty(); }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Of one that is not variable.
  [[nodiscard]] std::int64_t extent() const noexcept { return extent_; }

  friend std::ostream& operator<<(std::ostream& out, const Dimension& one) {
    return one.is_variable() ? out << one.name_ : out << one.extent_;
  }

 private:
  std::string name_;
  std::int64_t extent_ = -1;
};

/// A tensor that each call brings. It is packed: row-major, or with axis 1 fastest.
struct VariableInput {
  std::string name;
  DataType type;
  std::vector<Dimension> shape;
  bool channels_last = false;
};

/// The extent for each name.
using Sizes = std::map<std::string, std::int64_t>;

}  // namespace safednn
