#pragma once

// A product on cuBLASLt, in pieces that it is known to get right.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/kernels/plain_product.hpp"
#include "safednn/detail/planner/matmul_step.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// Copies the matrices whose rows lie too far apart or whose type the GPU lacks, and cuts a side
/// that is too long into parts. At most one side can be: two of them would make a matrix of 2^40
/// elements.
class BlasProductWriter {
 public:
  BlasProductWriter(Route& route, const std::string& name, const BlasProduct& whole)
      : route_(route), name_(name), whole_(whole), job_(job_of(whole)) {}

  void write() const {
    const std::int64_t longest = std::max({job_.rows, job_.columns, job_.terms});
    const bool copies = job_.tile_bytes > int_limit;
    const bool widens = route_.platform().lacks(job_.type) && !route_.is_in_parts();
    const std::int64_t part = copies   ? copied_side(longest, 1 << 27)
                              : widens ? copied_side(longest, 1 << 25)
                                       : int_limit;
    const std::int64_t terms = std::min(part, terms_at_once());
    if (job_.terms > terms) return in_parts_of_sums(terms);
    if (longest <= part) return add(whole_);
    route_.in_parts(longest, part, [&](std::int64_t first, std::int64_t count) {
      add(longest == job_.rows ? on_rows(first, count) : on_columns(first, count));
    });
  }

 private:
  enum Side : std::uint8_t { columns = 1, rows = 2 };  // Counted from the last axis.

  [[nodiscard]] std::int64_t batch() const {
    return whole_.result.shape().rank() == 3 ? whole_.result.shape()[0] : 1;
  }

  /// With workspace, cuBLASLt itself splits the sums of one matrix that has too few tiles to fill
  /// the GPU.
  [[nodiscard]] std::int64_t terms_at_once() const {
    const std::int64_t most = longest_sum_of(job_.type);
    if (job_.type == DataType::float64 || job_.terms <= longest_split) return most;
    if (batch() > 1 || route_.room() < MatmulStep::ample_workspace) return longest_split;
    constexpr std::int64_t tile = 128;
    const std::int64_t tiles = divide_up(job_.rows, tile) * divide_up(job_.columns, tile);
    return std::max(longest_split, most / tiles);
  }

  /// A length whose copies are small, and have their rows close enough even in double. The other
  /// two sides are never cut, so it is at least as long as they.
  [[nodiscard]] std::int64_t copied_side(std::int64_t longest, std::int64_t copied_elements) const {
    constexpr std::int64_t most = 1 << 20;
    const std::int64_t others = job_.rows + job_.columns + job_.terms - longest;
    return std::min(most, std::max(others, copied_elements / others / batch()));
  }

  static TensorRef part_of(const TensorRef& matrix, Side side, std::int64_t first,
                           std::int64_t count) {
    const std::size_t axis = matrix.shape().rank() - side;
    return matrix.narrowed(axis, first, count).stepping(axis);
  }

  [[nodiscard]] BlasProduct on_rows(std::int64_t first, std::int64_t count) const {
    BlasProduct part = whole_;
    part.a = part_of(part.a, rows, first, count);
    part.result = part_of(part.result, rows, first, count);
    if (part.addend) part.addend = part_of(*part.addend, rows, first, count);
    return part;
  }

  [[nodiscard]] BlasProduct on_columns(std::int64_t first, std::int64_t count) const {
    BlasProduct part = whole_;
    part.b = part_of(part.b, columns, first, count);
    part.result = part_of(part.result, columns, first, count);
    if (part.addend) part.addend = part_of(*part.addend, columns, first, count);
    if (part.bias) part.bias = part_of(part.bias->as({job_.columns}), columns, first, count);
    return part;
  }

  void in_parts_of_sums(std::int64_t part) const {
    const TensorRef total = route_.scratch(accumulator_of(job_.type), whole_.result.shape());
    route_.add(kernel_step("clear", zero_kernel(total)));
    route_.in_parts(job_.terms, part, [&](std::int64_t first, std::int64_t count) {
      // Some kernels start their sums from the addend, which would make one long sum again.
      const TensorRef partial = route_.scratch(total.type, total.layout);
      add({part_of(whole_.a, columns, first, count), part_of(whole_.b, rows, first, count),
           partial});
      route_.add(kernel_step("add up", map_kernel(total, "x0 + x1", {total, partial})));
    });
    store(whole_, total);
  }

  static Placement near(const TensorRef& matrix) {
    return {tile_bytes(matrix) > int_limit ? Layout(matrix.shape()) : matrix.layout};
  }

  /// A matrix that the whole batch shares is copied once.
  [[nodiscard]] TensorRef gathered(const TensorRef& matrix) const {
    const bool shared = matrix.shape().rank() == 3 && matrix.layout.strides()[0] == 0;
    const TensorRef source = shared ? matrix.narrowed(0, 0, 1) : matrix;
    return route_.gathered(source, near(source)).broadcast_to(matrix.shape());
  }

  [[nodiscard]] TensorRef in_float(const TensorRef& matrix) const {
    const bool shared = matrix.shape().rank() == 3 && matrix.layout.strides()[0] == 0;
    const TensorRef source = shared ? matrix.narrowed(0, 0, 1) : matrix;
    const TensorRef copy = route_.scratch(DataType::float32, source.shape());
    route_.copy("widen", source, copy);
    return copy.broadcast_to(matrix.shape());
  }

  void on_float_copies(const BlasProduct& product) const {
    const TensorRef a = in_float(product.a), b = in_float(product.b);
    const TensorRef sums = route_.scratch(DataType::float32, product.result.shape());
    BlasProductWriter(route_, name_, {a, b, sums}).write();
    store(product, sums);
  }

  void store(const BlasProduct& product, const TensorRef& sums) const {
    route_.add(epilogue_step("store", epilogue_of(product), sums, product.result));
  }

  void add(BlasProduct product) const {
    if (route_.platform().lacks(job_.type)) return on_float_copies(product);
    product.a = gathered(product.a);
    product.b = gathered(product.b);
    if (product.addend) product.addend = gathered(*product.addend);
    const TensorRef result = product.result;
    route_.write_through(result, near(result), [&](const TensorRef& stand_in) {
      product.result = stand_in;
      route_.add(matmul_step(name_, product));
    });
  }

  Route& route_;
  const std::string& name_;
  const BlasProduct& whole_;
  ProductJob job_;
};

/// Adds the steps for `product`, which as a rule are one `matmul_step`.
inline void multiply(Route& route, const std::string& name, const BlasProduct& product) {
  if (!route.platform().is_plain) return BlasProductWriter(route, name, product).write();
  write_row_reduction(route, product_rows(product));
}

}  // namespace safednn::detail
