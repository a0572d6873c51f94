#pragma once

// The checks that every operation gets. They know an operation only by its `Definition`, and
// connect its calls by their operands' roles.

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <safednn/detail/planner/operation_state.hpp>
#include <safednn/training/gradients.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace test {

/// One problem of one operation.
class Harness {
 public:
  using Values = sd::HostTensor<double>;

  /// `builder` has all its layouts, and its forward call takes `positional` operands by position.
  /// `trained` is the same with its gradients planned.
  template <class Builder>
  Harness(const Builder& builder, const Builder& trained, std::size_t positional)
      : definition_(definition_of(trained)),
        calls_(calls_of(*definition_)),
        positional_(positional),
        apply_(
            [=](sd::Graph& g, const std::vector<sd::Symbol>& operands,
                const sd::Graph::Named& named) { return g.apply_all(builder, operands, named); }) {}

  [[nodiscard]] const auto& calls() const { return calls_; }

  /// That operand has whole numbers from `least` to `most`. The others have fractions from -1 to 1.
  Harness& whole(const std::string& operand, std::int64_t least, std::int64_t most) {
    ranges_[operand] = {least, most};
    return *this;
  }

  /// Its calls connect, its kernels compile, and a one-node graph plans, and computes on the host
  /// what the operation does.
  void check_on_host(Random& random, std::set<std::string>& compiled) {
    INFO(*definition_);
    draw(random);
    check_roles();
    compile_kernels({calls_[0]}, compiled);
    if (has_state()) return;  // A graph holds that on a GPU.

    sd::Graph g;
    std::vector<Values> inputs;
    build_graph(g, [&](const Parameter& one) {
      inputs.push_back(values_.at(one.name));
      return g.input(one.type, one.layout);
    });
    const sd::Report report = g.check(sd::GpuProfile::h100());
    INFO(report);
    CHECK(report.ok());
    const std::vector<Values> actual = sd::reference::forward(g, inputs),
                              expected = on_host(values_);
    REQUIRE(actual.size() == expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) check_equal(actual[i], expected[i]);
  }

  /// In double: the gradients that a graph makes of its calls, against finite differences.
  void check_gradients_in_a_graph(Random& random) {
    INFO(*definition_);
    draw(random);
    if (calls_.size() == 1 || has_state() || parameters()[0].is_held) return;
    sd::Graph g;
    std::vector<Values> inputs;
    std::vector<sd::Symbol> xs;
    std::vector<std::string> names;
    const sd::Symbol y = build_graph(g, [&](const Parameter& one) {
      inputs.push_back(values_.at(one.name));
      if (!sd::is_floating_point(one.type)) return g.input(one.type, one.layout);
      names.emplace_back(one.name);
      return xs.emplace_back(g.input(one.type, one.layout));
    });
    Named gradients;  // Only the first result has one.
    for (const Parameter& one : parameters()) {
      if (one.role == Role::result)
        gradients.emplace(one.name, gradients.empty()
                                        ? inputs.emplace_back(random.values(y.shape(), y.type()))
                                        : Values(one.layout.shape()));
    }
    for (const sd::Symbol& dx : sd::gradients(y, g.input(y.type(), y.shape()), xs)) g.output(dx);
    CHECK(g.check(sd::GpuProfile::h100()).error.empty());
    const std::vector<Values> results = sd::reference::forward(g, inputs);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      CAPTURE(names[i]);
      const Values way = random.values(xs[i].shape(), y.type());
      CHECK_THAT(dot(results[results.size() - xs.size() + i], way),
                 WithinAbs(slope(names[i], way, gradients), 1e-6));
    }
  }

  /// Each route against the host, a one-node graph against the eager call, and in double each
  /// gradient against finite differences.
  void check_on_gpu(const sd::Context& gpu, Random& random) {
    INFO(*definition_);
    draw(random);
    const std::vector<Values> expected = on_host(values_);
    std::vector<Values> eager;
    on_each_route(
        gpu, calls_[0], [&] { return upload(gpu); },
        [&](const Tensors& tensors) {
          const std::vector<Values> actual = written(gpu, tensors);
          check_all(actual, expected);
          if (eager.empty()) eager = actual;
        });
    REQUIRE_FALSE(eager.empty());
    check_all(through_a_graph(gpu), eager);
    if (definition_->type() == sd::DataType::float64 && calls_.size() > 1)
      check_gradients(gpu, random);
  }

 private:
  using Call = sd::detail::Call;
  using CallDefinition = sd::detail::CallDefinition;
  using Parameter = sd::detail::Parameter;
  using Role = sd::detail::Role;
  using Named = std::map<std::string, Values>;
  using Tensors = std::map<std::string, sd::AnyView>;

  static std::vector<CallDefinition> calls_of(const sd::detail::Definition& definition) {
    sd::detail::CallList calls;
    definition.describe(calls);
    return calls.take();
  }

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return calls_[0].parameters(); }
  static bool is_written(const Parameter& one) {
    return one.role == Role::result || one.role == Role::state;
  }
  [[nodiscard]] bool has_state() const {
    return std::any_of(parameters().begin(), parameters().end(),
                       [](const Parameter& one) { return one.role == Role::state; });
  }

  void draw(Random& random) {
    const std::vector<Values> weights = definition_->host_weights();
    auto weight = weights.begin();
    for (const Parameter& one : parameters()) {
      if (one.role == Role::result) continue;
      const auto range = ranges_.find(one.name);
      const sd::Shape& shape = one.layout.shape();
      values_.insert_or_assign(
          one.name,
          one.is_held ? sd::detail::converted(*weight++, one.type)
          : range != ranges_.end()
              ? random.integers<std::int64_t>(shape, range->second.first, range->second.second)
                    .as<double>()
              : random.values(shape, one.type));
    }
  }

  [[nodiscard]] std::vector<Values> on_host(const Named& values) const {
    sd::detail::HostOperands operands;
    for (const Parameter& one : parameters()) {
      if (one.role != Role::result) operands.add(one.name, values.at(one.name));
    }
    return definition_->compute(operands);
  }

  /// A backward call names only what the forward call has, and as that has it.
  void check_roles() const {
    std::map<std::string, sd::Shape> known;
    for (const Parameter& one : parameters()) known.emplace(one.name, one.layout.shape());
    if (known.count("y") > 0) known.emplace("residual", known.at("y"));
    for (const CallDefinition& call : calls_) {
      for (const Parameter& one : call.parameters()) {
        if (one.role == Role::saved) continue;
        const bool is_gradient =
            one.role == Role::result_gradient || one.role == Role::operand_gradient;
        const std::string name = is_gradient ? one.of : one.name;
        CAPTURE(call.name(), one.name, name);
        if (call.variant().call == Call::backward_bias && known.count(name) == 0) continue;
        REQUIRE(known.count(name) == 1);
        CHECK(known.at(name) == one.layout.shape());
      }
    }
  }

  /// Returns its first result; or its first operand, if it only updates state.
  template <class MakeSymbol>
  sd::Symbol build_graph(sd::Graph& g, const MakeSymbol& symbol_for) const {
    std::vector<sd::Symbol> operands;
    sd::Graph::Named named;
    for (const Parameter& one : parameters()) {
      if (one.role == Role::result || one.is_held) continue;
      if (operands.size() < positional_) {
        operands.push_back(symbol_for(one));
      } else {
        named.push_back({one.name, symbol_for(one)});
      }
    }
    const std::vector<sd::Symbol> results = apply_(g, operands, named);
    for (const sd::Symbol& result : results) g.output(result);
    return results.empty() ? operands[0] : results[0];
  }

  /// The forward call's tensors.
  [[nodiscard]] Tensors upload(const sd::Context& gpu) const {
    Tensors tensors;
    for (const Parameter& one : parameters()) {
      tensors.emplace(one.name,
                      one.role == Role::result
                          ? sd::AnyView(gpu.uninitialized(one.type, one.layout))
                          : test::uploaded(gpu, one.type, one.layout, values_.at(one.name)));
    }
    return tensors;
  }

  static Values download(const sd::Context& gpu, const sd::AnyView& view) {
    return sd::detail::with_element_type(view.type(), [&](auto zero) {
      return gpu.download<decltype(zero)>(view).template as<double>();
    });
  }

  [[nodiscard]] std::vector<Values> written(const sd::Context& gpu, const Tensors& tensors) const {
    std::vector<Values> all;
    for (const Parameter& one : parameters()) {
      if (is_written(one)) all.push_back(download(gpu, tensors.at(one.name)));
    }
    return all;
  }

  void check_all(const std::vector<Values>& actual, const std::vector<Values>& expected) const {
    REQUIRE(actual.size() == expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(i);
      // A layer of several steps rounds between them.
      check_matches(actual[i], expected[i], definition_->type(), {},
                    4 * std::max(1.0, largest(expected[i])));
    }
  }

  /// Plans `call` and runs it. What it writes and `tensors` lacks is added there. In float, it
  /// runs on a stream that is given at the call.
  static void run(const sd::Context& gpu, const CallDefinition& call, Tensors& tensors) {
    std::vector<sd::AnyView> views;
    for (const Parameter& one : call.parameters()) {
      if (one.access == sd::detail::Access::write && tensors.count(one.name) == 0)
        tensors.emplace(one.name, gpu.uninitialized(one.type, one.layout).view());
      views.push_back(tensors.at(one.name));
    }
    sd::detail::OperationState state(
        gpu.state(), {"harness", "", {call}, {}},
        [&](const sd::detail::Request& request) { return plan_on(*gpu.state(), request); });
    if (views.back().type() != sd::DataType::float32)
      return state.run(call.variant().call, {views}, {});
    const sd::Stream other = sd::Stream::create(gpu.device(), cudaStreamNonBlocking);
    sd::DeviceBuffer<std::byte> scratch(gpu, state.workspace_bytes());
    state.run(call.variant().call, {views},
              sd::Extras<void>{sd::on_stream(other), sd::workspace(scratch)});
    other.synchronize();
  }

  /// Runs each route of `call` that the GPU has on tensors from `start`, and returns their number.
  static int on_each_route(const sd::Context& gpu, const CallDefinition& call,
                           const std::function<Tensors()>& start,
                           const std::function<void(const Tensors&)>& check) {
    int ran = 0;
    for (const sd::detail::RouteOption& route : call.routes()) {
      INFO(route.name);
      CallDefinition only = call;
      only.routes() = {route};
      Tensors tensors = start();
      try {
        run(gpu, only, tensors);
      } catch (const sd::Unsupported&) {
        continue;
      }
      check(tensors);
      ++ran;
    }
    return ran;
  }

  [[nodiscard]] std::vector<Values> through_a_graph(const sd::Context& gpu) const {
    const Tensors tensors = upload(gpu);
    std::vector<sd::AnyView> inputs, outputs;
    sd::Graph g;
    build_graph(g, [&](const Parameter& one) {
      if (one.role == Role::state) return g.state(tensors.at(one.name));
      inputs.push_back(tensors.at(one.name));
      return g.input(one.type, one.layout);
    });
    for (const Parameter& one : parameters()) {
      if (one.role == Role::result) outputs.push_back(tensors.at(one.name));
    }
    const sd::FusedGraph fused = g.build(gpu);
    CHECK_THAT(fused.verify().error, Equals(""));
    fused.forward(inputs, outputs);
    return written(gpu, tensors);
  }

  static double dot(const Values& a, const Values& b) {
    return std::inner_product(a.values().begin(), a.values().end(), b.values().begin(), 0.0);
  }

  /// How fast the results, weighted by their `gradients`, change as `operand` moves along `way`. A
  /// loss has no gradient, and counts as it is.
  [[nodiscard]] double slope(const std::string& operand, const Values& way,
                             const Named& gradients) const {
    const auto total_at = [&](double step) {
      Named moved = values_;
      const gsl::span<double> all = moved.at(operand).values();
      for (std::size_t i = 0; i < all.size(); ++i) all[i] += step * way.values()[i];
      const std::vector<Values> results = on_host(moved);
      double total = 0;
      auto result = results.begin();
      for (const Parameter& one : parameters()) {
        if (one.role == Role::result) {
          const auto gradient = gradients.find(one.name);
          total += dot(*result, gradient != gradients.end() ? gradient->second
                                                            : filled<double>(result->shape(), 1));
        }
        if (is_written(one)) ++result;
      }
      return total;
    };
    constexpr double step = 1e-6;
    return (total_at(step) - total_at(-step)) / (2 * step);
  }

  void check_gradients(const sd::Context& gpu, Random& random) const {
    Tensors tensors = upload(gpu);
    run(gpu, calls_[calls_[1].variant().call == Call::forward_saving ? 1 : 0], tensors);
    std::vector<const CallDefinition*> backward;
    for (const CallDefinition& call : calls_) {
      const Call kind = call.variant().call;
      if (kind == Call::forward || kind == Call::forward_saving || call.accumulates() ||
          call.variant().adds_to_others)
        continue;
      backward.insert(kind == Call::backward_activation ? backward.begin() : backward.end(), &call);
    }
    Named gradients;  // Of the results.
    for (const CallDefinition* call : backward) {
      for (const Parameter& one : call->parameters()) {
        if (one.role != Role::result_gradient || tensors.count(one.name) > 0) continue;
        const Values& drawn =
            gradients.emplace(one.of, random.values(one.layout.shape(), one.type)).first->second;
        tensors.emplace(one.name, test::uploaded(gpu, one.type, one.layout, drawn));
      }
      // Each route starts from the same tensors, and later calls from the last route's results.
      Tensors before = tensors;
      const int ran = on_each_route(
          gpu, *call, [&] { return before; },
          [&](const Tensors& after) {
            tensors = after;
            for (const Parameter& one : call->parameters()) {
              if (one.role != Role::operand_gradient || values_.count(one.of) == 0) continue;
              CAPTURE(call->name(), one.name);
              const Values way = random.values(one.layout.shape(), one.type);
              CHECK_THAT(dot(download(gpu, after.at(one.name)), way),
                         WithinAbs(slope(one.of, way, gradients), 1e-6));
            }
          });
      REQUIRE(ran > 0);
    }
  }

  std::shared_ptr<const sd::detail::Definition> definition_;
  std::vector<CallDefinition> calls_;
  std::size_t positional_;
  std::function<std::vector<sd::Symbol>(sd::Graph&, const std::vector<sd::Symbol>&,
                                        const sd::Graph::Named&)>
      apply_;
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> ranges_;
  Named values_;
};

}  // namespace test
