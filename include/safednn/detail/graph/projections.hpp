#pragma once

// An operation that only `fuse_projections` makes: linear layers on the same few rows, with what is
// around them in a decoder, as one kernel.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/host_graph.hpp"
#include "safednn/detail/kernels/few_rows.hpp"
#include "safednn/ops/cache_append/operands.hpp"
#include "safednn/ops/linear.hpp"
#include "safednn/ops/normalization.hpp"
#include "safednn/ops/normalization/calls.hpp"
#include "safednn/ops/rotary.hpp"
#include "safednn/ops/rotary/kernels.hpp"

namespace safednn::detail {

/// `layer(x) * other(x)`, or else `layer(x)` as heads, rotated and appended. Each step is optional.
struct ProjectionPart {
  LinearSpec layer;
  std::optional<LinearSpec> other{};
  std::optional<RotarySpec> rotary{};
  std::optional<CacheAppendSpec> append{};

  /// (B, H, S, D), if the layer's result is seen so.
  [[nodiscard]] std::optional<Layout> heads() const {
    return rotary   ? std::optional(rotary->input())
           : append ? std::optional(append->input())
                    : std::nullopt;
  }
};

/// Its operands are `x`, the norm's scale, and then those of each step of each part, in the order
/// of their own nodes. A part that is not appended has a result.
struct Projections {
  Layout x;  ///< (rows, terms).
  std::optional<NormSpec> norm{};
  std::vector<ProjectionPart> parts{};
  std::int64_t alignment = default_alignment;  ///< Unused: the pass checks what the kernel needs.

  [[nodiscard]] static const char* name() noexcept { return "projections"; }
};

struct ProjectionsSpec : Projections {
  ProjectionsSpec(DataType its_type, Projections all)
      : Projections(std::move(all)), type(its_type) {}

  friend std::ostream& operator<<(std::ostream& out, const ProjectionsSpec& spec) {
    out << "projections of " << spec.x;
    if (spec.norm) out << " after " << *spec.norm;
    for (const ProjectionPart& part : spec.parts) {
      out << "; " << part.layer;
      if (part.other) out << " times " << *part.other;
      if (part.rotary) out << ", " << *part.rotary;
      if (part.append) out << ", " << *part.append;
    }
    return out;
  }

  DataType type;
};

/// One part, on its call's tensors.
class ProjectionWriter {
 public:
  ProjectionWriter(CallDefinition& call, ProjectionPart part)
      : part_(std::move(part)), layers_{declare(call, part_.layer)} {
    if (part_.other) layers_.push_back(declare(call, *part_.other));
    if (part_.rotary && part_.rotary->positions())
      positions_ =
          call.operand({"positions", Access::read, DataType::int32, *part_.rotary->positions(), 1});
    if (part_.append) {
      cache_ = declare_cache_places(call, *part_.append, declare_cache(call, *part_.append));
    } else {
      y_ = call.operand({"y", Access::write, call.type(),
                         part_.rotary ? part_.rotary->output() : part_.layer.output(), 1});
    }
  }

  /// All that it adds starts with `name`. It can take a `sequel` if it has a result that is not
  /// heads.
  void add_to(FewRows& kernel, const std::string& name, const Sequel& sequel) const {
    KernelCall& call = kernel.call;
    const std::int64_t columns = part_.layer.weight().shape()[0];
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      call.strided(message(name, "_w", i), layers_[i].w);
      if (layers_[i].bias) call.tensor(message(name, "_bias", i), *layers_[i].bias);
    }
    call.index_argument(name + "_columns", columns);
    const std::optional<Layout> heads = part_.heads();
    const std::int64_t width = heads ? heads->shape()[3] : 2;
    const std::int64_t apart = part_.rotary && !part_.rotary->rotation().is_interleaved()
                                   ? part_.rotary->rotation().rotated() / 2
                                   : 0;

    // A pair is what has to meet in one thread: a gate and its value, or two columns that rotate.
    call.define(message(
        "index ", name, "_column(const Arguments& a, index pair, int side) { return ",
        part_.other
            ? "pair"
            : message("min(pair % ", width / 2, " < ", apart, " ? 2 * pair - pair % ", width / 2,
                      " + side * ", apart, " : 2 * pair + side, index(a.", name, "_columns) - 1)"),
        "; }"));
    const auto weights = [&](std::size_t i) {
      return message("a.", name, "_w", i, " + ", name, "_column(a, pair, side) * a.", name, "_w", i,
                     "_stride[0]");
    };
    const auto biased = [&](const char* sum, std::size_t i, int side) {
      return layers_[i].bias
                 ? message(sum, " + widen(a.", name, "_bias", i, "[columns[", side, "]])")
                 : sum;
    };
    std::string finish = message(
        "const index columns[2] = {", name, "_column(a, pair, 0), ", name,
        "_column(a, pair, 1)};\n",
        "first = ", activated(part_.layer.activation(), biased("first", 0, 0)), ";\n",
        part_.other ? message("second = first *= ", biased("second", 1, 1))
                    : "second = " + activated(part_.layer.activation(), biased("second", 0, 1)),
        ";\n");
    finish += heads ? store_heads(call, name, heads->shape()) : store_columns(call, name, sequel);
    if (part_.rotary) kernel.warm(name + "_turn_steps", part_.rotary->rotation().rotated() / 2);
    if (positions_) kernel.warm(message("a.", name, "_turn_positions"), 1);
    if (cache_) kernel.warm(message("a.", name, "_rows_positions"), 1);
    kernel.add(part_.other ? columns : divide_up<std::int64_t>(columns, 2),
               part_.other ? message("side ? ", weights(1), " : ", weights(0)) : weights(0),
               finish);
  }

  /// As (rows, columns, 1), unless it is heads.
  [[nodiscard]] std::optional<TensorRef> matrix() const {
    if (part_.heads()) return std::nullopt;
    const std::int64_t columns = part_.layer.weight().shape()[0];
    return y_->as({y_->layout.element_count() / columns, columns, 1});
  }

 private:
  struct Layer {
    TensorRef w;
    std::optional<TensorRef> bias;
  };

  static Layer declare(CallDefinition& call, const LinearSpec& spec) {
    Layer layer{call.input("w", spec.weight()), std::nullopt};
    if (spec.bias())
      layer.bias = call.operand({"bias", Access::read, call.type(), *spec.bias(), 1});
    return layer;
  }

  [[nodiscard]] std::string store_columns(KernelCall& call, const std::string& name,
                                          const Sequel& sequel) const {
    add_image(call, name + "_y", *matrix());
    if (!sequel.empty()) define_finish(call, Epilogue().followed_by(sequel), *matrix());
    return message(
        "const Position<5> places[2] = {{{row, columns[0], 0, 0, 0}}, {{row, columns[1], 0, 0, "
        "0}}};\n",
        sequel.empty() ? "" : "finish(a, places[0], &first), finish(a, places[1], &second);\n",
        "a.", name, "_y[places[1].offset(a.", name, "_y_stride)] = narrow<T>(second);\n", "a.",
        name, "_y[places[0].offset(a.", name, "_y_stride)] = narrow<T>(first);");
  }

  [[nodiscard]] std::string store_heads(KernelCall& call, const std::string& name,
                                        const Shape& heads) const {
    const std::int64_t width = heads[3];
    call.divisors(name + "_length", {heads[2]});
    std::string code = message("const index batch = a.", name,
                               "_length[0].quotient(row), token = row - batch * index(a.", name,
                               "_length[0].value), head = pair / ", width / 2, ";\n");
    const std::string rows = cache_ ? name + "_rows_cache" : name + "_y";
    if (cache_) {
      define_cache_rows(call, name + "_rows", *cache_, heads[2]);
    } else {
      call.strided(rows, *y_);
    }
    if (part_.rotary) {
      const Rotation& rotation = part_.rotary->rotation();
      define_rotation(call, name + "_turn", rotation, positions_);
      code += message("if (pair % ", width / 2, " < ", rotation.rotated() / 2, ") {\n",
                      "  const auto turn = ", name, "_turn(a, batch, token, pair % ", width / 2,
                      ");\n", "  const float turned = first * turn[0] - second * turn[1];\n",
                      "  second = first * turn[1] + second * turn[0], first = turned;\n}\n");
    }
    return message(code, "if (T* const to = ",
                   cache_ ? name + "_rows(a, batch, head, token)"
                          : message("a.", rows, " + Position<4>({batch, head, token, 0}).offset(a.",
                                    rows, "_stride)"),
                   ") {\n", "  to[columns[0] % ", width, " * a.", rows,
                   "_stride[3]] = narrow<T>(first);\n", "  to[columns[1] % ", width, " * a.", rows,
                   "_stride[3]] = narrow<T>(second);\n}");
  }

  ProjectionPart part_;
  std::vector<Layer> layers_;
  std::optional<TensorRef> positions_, y_;
  std::optional<CacheTensors> cache_;
};

inline void describe_calls(const ProjectionsSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add({{Call::forward}, spec.type, default_alignment});
  const TensorRef x = call.input("x", spec.x);
  std::optional<TensorRef> scale;
  if (spec.norm && spec.norm->has_scale()) scale = call.input("scale", spec.norm->parameters());
  std::vector<ProjectionWriter> parts;
  for (const ProjectionPart& part : spec.parts) parts.emplace_back(call, part);
  call.route("few rows", [=, norm = spec.norm](Route& route) {
    const bool normalizes = norm && FewRows::can_normalize(x, route.platform().shared_bytes());
    const TensorRef rows = norm && !normalizes ? route.scratch(x.type, x.shape()) : x;
    if (norm && !normalizes) {
      NormPass pass{x.as(norm->input()), rows.as(norm->input().shape())};
      pass.scale = scale;
      write_row_reduction(route, norm_forward_rows(*norm, pass));
    }
    const auto make = [=, on = route.platform()](const Sequel& sequel) {
      FewRows kernel(rows, on.capacity, on.shared_bytes());
      if (normalizes) kernel.normalize(norm->epsilon(), scale);
      for (std::size_t i = 0; i < parts.size(); ++i)
        parts[i].add_to(kernel, message('p', i), sequel);
      return kernel.finished();
    };
    const std::optional<TensorRef> result = parts.size() == 1 ? parts[0].matrix() : std::nullopt;
    route.add(result ? kernel_step("multiply", *result, make) : kernel_step("multiply", make({})));
  });
}

/// The pass sets its layouts for good.
inline void bind_operands(Projections& /*arguments*/, const GivenOperands& /*given*/) {}

/// The host follows no state, and so meets no append.
inline HostResults on_host(const ProjectionsSpec& spec, const HostOperands& given) {
  std::size_t next = 1;
  const auto step = [&](const auto& its_spec, const HostTensor<double>& input,
                        std::initializer_list<const char*> names) {
    const HostTensor<double> x = viewed(input, input.shape(), its_spec.input().shape(), 0);
    HostOperands operands;
    operands.add("x", x);
    for (const char* name : names) {
      if (name != nullptr) operands.add(name, given[next++]);
    }
    return on_host(its_spec, operands).at(0);
  };
  const HostTensor<double> x =
      spec.norm ? step(*spec.norm, given[0], {spec.norm->has_scale() ? "scale" : nullptr})
                : given[0];
  const auto project = [&](const LinearSpec& layer) {
    return step(layer, x, {"w", layer.bias() ? "bias" : nullptr});
  };
  HostResults results;
  for (const ProjectionPart& part : spec.parts) {
    HostTensor<double> y = project(part.layer);
    if (part.other) {
      const HostTensor<double> other = project(*part.other);
      for (std::size_t i = 0; i < y.values().size(); ++i) y.values()[i] *= other.values()[i];
    }
    if (part.rotary)
      y = step(*part.rotary, viewed(y, y.shape(), part.rotary->input(), 0),
               {part.rotary->positions() ? "positions" : nullptr});
    results.push_back(std::move(y));
  }
  return results;
}

}  // namespace safednn::detail
