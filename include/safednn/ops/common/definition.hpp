#pragma once

// An operation as a `Graph` sees it. An operation defines three functions on its own types:
//
//     void describe_calls(const Spec&, CallList&);
//     void bind_operands(Arguments&, const GivenOperands&);
//     HostResults on_host(const Spec&, const HostOperands&);
//
// It may also overload the templates `training_on_host`, `describe_pointwise`, `weights_on`,
// `weights_on_host` and `add_chain_route`. Each has a parameter from `detail`, through which the
// overload is found. All are declared in `ops/<name>.hpp`, so whatever makes a `DefinitionOf`
// includes that.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/core/host_tensor.hpp"
#include "safednn/ops/dropout/spec.hpp"
#include "safednn/planning/call.hpp"
#include "safednn/planning/context.hpp"
#include "safednn/specs/fusion.hpp"
#include "safednn/specs/loss.hpp"
#include "safednn/specs/operator.hpp"
#include "safednn/specs/optimizer.hpp"
#include "safednn/specs/result_spec.hpp"
#include "safednn/specs/scores.hpp"

namespace safednn::detail {

class CallDefinition;
class CallList;
struct ChainSequel;

/// What an operation is applied to in a graph.
class GivenOperands {
 public:
  struct One {
    std::string name;  ///< Empty for those that are given by position, which come first.
    DataType type;
    Layout layout;
  };

  /// They must have the shapes that the builder was told, unless they `replace` those.
  explicit GivenOperands(std::vector<One> all, bool replace = false) noexcept
      : all_(std::move(all)), replace_(replace) {}

  /// How many are given by position.
  [[nodiscard]] std::size_t count() const {
    std::size_t positional = 0;
    while (positional < all_.size() && all_[positional].name.empty()) ++positional;
    return positional;
  }

  [[nodiscard]] const One& operator[](std::size_t i) const { return all_.at(i); }

  /// Sets `layouts` to those of the operands without a name, which `what` lists.
  void take(const std::vector<std::optional<Layout>*>& layouts, const char* what) const {
    require(count() == layouts.size(), [&] {
      return message("it is applied to ", count(), " operand(s), but takes ", layouts.size(),
                     ". Give ", what,
                     ", and then any named operands in braces, as in {sd::bias(b)}.");
    });
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      std::optional<Layout>& declared = *layouts[i];
      const Layout& actual = all_[i].layout;
      require(replace_ || !declared || declared->shape() == actual.shape(), [&] {
        return message("its builder was told ", declared->shape(), ", but the operand is ",
                       actual.shape(), ". Leave the operands' layouts out of the builder.");
      });
      declared = actual;
    }
  }

  /// Null if there is none.
  [[nodiscard]] const One* named(std::string_view name) const {
    for (const One& one : all_) {
      if (one.name == name) return &one;
    }
    return nullptr;
  }

 private:
  std::vector<One> all_;
  bool replace_;
};

/// The values that a call reads, in the order of its parameters.
class HostOperands {
 public:
  /// Borrows both.
  void add(std::string_view name, const HostTensor<double>& values) {
    all_.emplace_back(name, &values);
  }

  [[nodiscard]] std::size_t size() const noexcept { return all_.size(); }
  [[nodiscard]] const HostTensor<double>& operator[](std::size_t i) const {
    return *all_.at(i).second;
  }

  [[nodiscard]] HostOperands without_last() const {
    HostOperands rest = *this;
    rest.all_.pop_back();
    return rest;
  }

  template <class T = double>
  [[nodiscard]] std::optional<HostTensor<T>> named(std::string_view name) const {
    for (const auto& [its_name, values] : all_) {
      if (its_name == name) return values->template as<T>();
    }
    return std::nullopt;
  }

 private:
  std::vector<std::pair<std::string_view, const HostTensor<double>*>> all_;
};

/// What that call writes, results and state alike, in the order of its parameters.
using HostResults = std::vector<HostTensor<double>>;

/// An operation that computes each element from the same elements of its operands, and so can be a
/// part of another's kernel.
struct Pointwise {
  std::string label;

  /// CUDA C++ for the result, from that for each operand.
  std::function<std::string(const std::vector<std::string>&)> formula;

  // For cuDNN, and for operations that can take these in.
  std::optional<Activation> activation{};
  std::optional<Operator> kind{};

  /// The type of an operand that is a number, if it is not the result's.
  std::optional<DataType> number_type{};
};

/// What a call that only training has writes. It may put into a `Saved` whatever its backward calls
/// need on the host.
template <class Spec>
HostResults training_on_host(const Spec& spec, Call call, const HostOperands& /*given*/) {
  throw InvalidArgument(message("reference: the host has no ", call_name(call), " for ", spec));
}

template <class Spec>
void describe_pointwise(const Spec& /*spec*/, Pointwise& /*into*/) {}

/// The weights that the operation holds, in the order of its parameters.
template <class Arguments, class Spec>
std::vector<AnyView> weights_on(const Arguments& /*arguments*/, const Spec& /*spec*/,
                                const Context& /*gpu*/) {
  return {};
}

/// Their values, unless they were given on the device.
template <class Arguments, class Spec>
HostResults weights_on_host(const Arguments& /*arguments*/, const Spec& /*spec*/) {
  return {};
}

/// Adds a route on which cuDNN computes the forward call and the pointwise chain after it.
template <class Spec>
void add_chain_route(const Spec& /*spec*/, CallDefinition& /*call*/, const ChainSequel& /*chain*/) {
}

template <class Arguments>
auto output_of(Arguments& arguments, int /*preferred*/) -> decltype(&arguments.output) {
  return &arguments.output;
}
template <class Arguments>
std::optional<Layout>* output_of(Arguments& /*arguments*/, long /*otherwise*/) {
  return nullptr;
}

/// The arguments that the spec is made from.
template <class Arguments, class = void>
struct WithoutGenerator {
  using Type = Arguments;
};
template <class Arguments>
struct WithoutGenerator<Arguments, std::void_t<typename Arguments::ForSpec>> {
  using Type = typename Arguments::ForSpec;
};

/// An operation as its builder left it, of any kind. All that needs its spec makes that anew, and
/// throws `InvalidArgument` as the builder would.
class Definition {
 public:
  explicit Definition(DataType type) noexcept : type_(type) {}
  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;
  virtual ~Definition() = default;

  [[nodiscard]] DataType type() const noexcept { return type_; }

  /// Its arguments, if they are that kind's or have that base; or else null.
  template <class Arguments>
  [[nodiscard]] Arguments* as() noexcept {
    static_assert(!tag_of<Arguments>.empty(), "safednn: specialise tag_of for these arguments.");
    return static_cast<Arguments*>(arguments_if(tag_of<Arguments>));
  }
  template <class Arguments>
  [[nodiscard]] const Arguments* as() const noexcept {
    return const_cast<Definition*>(this)->as<Arguments>();  // NOLINT: it changes nothing.
  }

  [[nodiscard]] virtual std::unique_ptr<Definition> clone() const = 0;
  [[nodiscard]] virtual const char* name() const = 0;

  /// Does what the builder's setters would for these operands.
  virtual void bind(const GivenOperands& given) = 0;
  virtual void set_alignment(std::int64_t bytes) = 0;

  /// What the builder's `output()` sets, or null if it has none.
  [[nodiscard]] virtual std::optional<Layout>* output() noexcept = 0;

  /// Tells any two problems apart.
  virtual void print(std::ostream& out) const = 0;

  virtual void describe(CallList& calls) const = 0;
  [[nodiscard]] virtual HostResults compute(const HostOperands& operands) const = 0;
  [[nodiscard]] virtual HostResults compute_training(Call call,
                                                     const HostOperands& operands) const = 0;
  [[nodiscard]] virtual std::optional<Pointwise> as_pointwise() const = 0;
  virtual void offer_chain(CallDefinition& call, const ChainSequel& chain) const = 0;

  /// What it holds on `gpu`: its weights, and then a generator if it `draws`.
  [[nodiscard]] virtual std::vector<AnyView> hold(const Context& gpu, bool draws) const = 0;
  [[nodiscard]] virtual HostResults host_weights() const = 0;

 private:
  [[nodiscard]] virtual void* arguments_if(std::string_view tag) noexcept = 0;

  DataType type_;
};

/// Only a `Graph` makes one, so a program without graphs compiles none.
template <class Arguments, class Spec>
class DefinitionOf final : public Definition {
 public:
  DefinitionOf(DataType type, Arguments arguments)
      : Definition(type), arguments_(std::move(arguments)) {}

  [[nodiscard]] static std::unique_ptr<Definition> make(DataType type, const Arguments& arguments) {
    return std::unique_ptr<Definition>(new DefinitionOf(type, arguments));
  }

  [[nodiscard]] std::unique_ptr<Definition> clone() const override {
    return make(type(), arguments_);
  }
  [[nodiscard]] const char* name() const override { return arguments_.name(); }
  void bind(const GivenOperands& given) override { bind_operands(arguments_, given); }
  void set_alignment(std::int64_t bytes) override { arguments_.alignment = bytes; }
  [[nodiscard]] std::optional<Layout>* output() noexcept override {
    return output_of(arguments_, 0);
  }
  void print(std::ostream& out) const override { out << spec(); }
  void describe(CallList& calls) const override { describe_calls(spec(), calls); }
  [[nodiscard]] HostResults compute(const HostOperands& operands) const override {
    return on_host(spec(), operands);
  }
  [[nodiscard]] HostResults compute_training(Call call,
                                             const HostOperands& operands) const override {
    return training_on_host(spec(), call, operands);
  }
  [[nodiscard]] std::optional<Pointwise> as_pointwise() const override {
    Pointwise found;
    describe_pointwise(spec(), found);
    return found.formula ? std::optional(std::move(found)) : std::nullopt;
  }
  void offer_chain(CallDefinition& call, const ChainSequel& chain) const override {
    add_chain_route(spec(), call, chain);
  }

  [[nodiscard]] std::vector<AnyView> hold(const Context& gpu,
                                          [[maybe_unused]] bool draws) const override {
    std::vector<AnyView> held = weights_on(arguments_, spec(), gpu);
    if constexpr (std::is_base_of_v<RandomArguments, Arguments>) {
      if (const auto generator = arguments_.generator_on(gpu, draws))
        held.push_back(generator->view());
    }
    return held;
  }
  [[nodiscard]] HostResults host_weights() const override {
    return weights_on_host(arguments_, spec());
  }

 private:
  [[nodiscard]] Spec spec() const { return {type(), arguments_}; }

  template <class Part>
  [[nodiscard]] void* part_if([[maybe_unused]] std::string_view tag) noexcept {
    if constexpr (std::is_base_of_v<Part, Arguments>) {
      if (tag == tag_of<Part>) return static_cast<Part*>(&arguments_);
    }
    return nullptr;
  }

  [[nodiscard]] void* arguments_if(std::string_view tag) noexcept override {
    for (void* part :
         {part_if<typename WithoutGenerator<Arguments>::Type>(tag), part_if<ResultArguments>(tag),
          part_if<UnaryArguments>(tag), part_if<BinaryArguments>(tag),
          part_if<FusionArguments>(tag), part_if<ScoreArguments>(tag), part_if<LossArguments>(tag),
          part_if<OptimizerArguments>(tag)}) {
      if (part != nullptr) return part;
    }
    return nullptr;
  }

  Arguments arguments_;
};

inline std::ostream& operator<<(std::ostream& out, const Definition& definition) {
  definition.print(out);
  return out;
}

/// A braced list would copy it.
inline HostResults only_result(HostTensor<double> values) {
  HostResults results;
  results.push_back(std::move(values));
  return results;
}

/// For operations with a base's usual operands, and no others.
inline void bind_operands(UnaryArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
}
inline void bind_operands(BinaryArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.left, &arguments.right}, "the left and the right side");
}

}  // namespace safednn::detail
