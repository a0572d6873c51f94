#pragma once

// Between the names of a graph's variable dimensions and the layouts of its inputs.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "safednn/core/layout.hpp"
#include "safednn/graph/variable.hpp"

namespace safednn::detail {

/// The extent of each of a graph's variables. It is a key of a `ShapeCache`.
struct Extents {
  std::vector<std::int64_t> values;

  [[nodiscard]] double factor_from(const Extents& other) const {
    double factor = 1;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto [low, high] = std::minmax(values[i], other.values[i]);
      if (low == 0) return std::numeric_limits<double>::infinity();
      factor *= static_cast<double>(high) / static_cast<double>(low);
    }
    return factor;
  }

  [[nodiscard]] bool is_between(const Extents& low, const Extents& high) const {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] < low.values[i] || values[i] > high.values[i]) return false;
    }
    return true;
  }

  [[nodiscard]] std::string text() const { return message('[', join(values, ","), ']'); }

  friend bool operator<(const Extents& a, const Extents& b) { return a.values < b.values; }
};

class Variables {
 public:
  explicit Variables(std::vector<VariableInput> inputs) : inputs_(std::move(inputs)) {
    for (const VariableInput& input : inputs_) {
      for (const Dimension& one : input.shape) {
        require(one.is_variable() || one.extent() >= 0, [&] {
          return message(describe(input),
                         ". Give each axis an extent of 0 or more, or a name such as \"batch\".");
        });
        if (one.is_variable() && index_of(one.name()) == names_.size())
          names_.push_back(one.name());
      }
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i)  // Refuses a rank that does not suit.
      static_cast<void>(layout_of(i, {std::vector<std::int64_t>(names_.size(), 1)}));
  }

  [[nodiscard]] const std::vector<VariableInput>& inputs() const noexcept { return inputs_; }
  [[nodiscard]] const std::vector<std::string>& names() const noexcept { return names_; }

  [[nodiscard]] Layout layout_of(std::size_t input, const Extents& extents) const {
    Integers shape;
    for (const Dimension& one : inputs_[input].shape)
      shape.push_back(one.is_variable() ? extents.values[index_of(one.name())] : one.extent());
    return inputs_[input].channels_last ? Layout::channels_last(Shape(shape)) : Shape(shape);
  }

  [[nodiscard]] Extents extents_for(const Sizes& sizes) const {
    for (const auto& size : sizes) {
      require(index_of(size.first) < names_.size(), [&] {
        return message("it has no dimension \"", size.first, "\". ",
                       names_.empty() ? "None is variable, so give no sizes" : "Name only these: ",
                       join(names_, ", "), '.');
      });
    }
    Extents extents;
    for (const std::string& name : names_) {
      const auto found = sizes.find(name);
      require(found != sizes.end() && found->second >= 0, [&] {
        return message("the dimension \"", name,
                       "\" needs a size of 0 or more. Give one for each of: ", join(names_, ", "),
                       '.');
      });
      extents.values.push_back(found->second);
    }
    return extents;
  }

  [[nodiscard]] Sizes sizes_for(const Extents& extents) const {
    Sizes sizes;
    for (const std::string& name : names_) sizes.emplace(name, extents.values[sizes.size()]);
    return sizes;
  }

  /// Reads them off the tensors of a call. Allocates nothing if `extents` has been used before.
  template <class Tensors>
  void read(const Tensors& tensors, Extents& extents) const {
    require(tensors.size() == inputs_.size(), [&] {
      return message("it has ", inputs_.size(), " input(s), but the call has ", tensors.size(),
                     ". Pass them in the order of their declaration.");
    });
    extents.values.assign(names_.size(), -1);
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Shape& shape = tensors[i].shape();
      const auto mismatch = [&] {
        return message(describe(inputs_[i]), ", but the tensor is ", shape);
      };
      bool fits = shape.rank() == inputs_[i].shape.size();
      for (std::size_t axis = 0; fits && axis < shape.rank(); ++axis) {
        const Dimension& one = inputs_[i].shape[axis];
        fits = one.is_variable() || one.extent() == shape[axis];
        if (!one.is_variable()) continue;
        const std::int64_t earlier =
            std::exchange(extents.values[index_of(one.name())], shape[axis]);
        require(earlier < 0 || earlier == shape[axis], [&] {
          return message(mismatch(), ", and ", one, " is already ", earlier,
                         ". Give it one size everywhere.");
        });
      }
      require(fits, [&] { return mismatch() + ". Pass a tensor of that shape."; });
    }
  }

  /// As `batch = 8, tokens = 128`.
  [[nodiscard]] std::string describe(const Extents& extents) const {
    std::vector<std::string> each;
    for (const std::string& name : names_)
      each.push_back(message(name, " = ", extents.values[each.size()]));
    return join(each, ", ");
  }

 private:
  static std::string describe(const VariableInput& input) {
    return message("input \"", input.name, "\" is declared as [", join(input.shape, ","), ']');
  }

  [[nodiscard]] std::size_t index_of(const std::string& name) const {
    return static_cast<std::size_t>(std::find(names_.begin(), names_.end(), name) - names_.begin());
  }

  std::vector<VariableInput> inputs_;
  std::vector<std::string> names_;
};

}  // namespace safednn::detail
