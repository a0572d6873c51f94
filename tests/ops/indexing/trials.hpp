#pragma once

// Problems of the indexing operations, with the memory before and after each call. The values are
// whole numbers, so every route must give exactly the reference's.

#include <algorithm>
#include <cmath>
#include <map>
#include <safednn/detail/planner/call_definition.hpp>
#include <safednn/ops/cumulative_sum.hpp>
#include <safednn/ops/cumulative_sum/reference.hpp>
#include <safednn/ops/gather.hpp>
#include <safednn/ops/gather/reference.hpp>
#include <safednn/ops/scatter_elements.hpp>
#include <safednn/ops/scatter_elements/reference.hpp>
#include <safednn/ops/top_k.hpp>
#include <safednn/ops/top_k/reference.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/operands.hpp"

namespace indexing_trials {

using sd::DataType;
using sd::detail::Parameter;
using test::Random;
using Values = sd::HostTensor<double>;

/// One call. Each of its operands lies in a buffer of random numbers, between two margins.
struct Trial {
  std::string problem;
  sd::detail::CallDefinition call;
  std::vector<Values> before{}, after{};
};

/// It leaves the operand no better aligned than it must be.
inline std::size_t margin_of(const Parameter& one) {
  return (64 + one.alignment) / sd::size_of(one.type);
}

inline Values random_buffer(const Parameter& one, std::int64_t least, std::int64_t most,
                            Random& random) {
  const sd::Shape size{static_cast<std::size_t>(one.layout.span()) + 2 * margin_of(one)};
  return sd::detail::converted(random.integers<double>(size, least, most), one.type);
}

template <class Visit>
void for_each_element(const Parameter& one, Values& buffer, const Visit& visit) {
  double* const start = buffer.values().data() + margin_of(one);
  sd::detail::for_each_offset(one.layout, [&](std::size_t offset) { visit(start[offset]); });
}

inline Values elements_of(const Parameter& one, Values& buffer) {
  std::vector<double> values;
  for_each_element(one, buffer, [&](double value) { values.push_back(value); });
  return {one.layout.shape(), std::move(values)};
}

template <class Spec>
Values gradient_of(const Spec& spec, const sd::detail::HostOperands& given) {
  if constexpr (std::is_same_v<Spec, sd::CumulativeSumSpec>) {
    return sd::reference::backward(spec, given[0]);
  } else if constexpr (std::is_same_v<Spec, sd::ScatterElementsSpec>) {
    throw std::logic_error("a scatter has no gradient");
  } else {
    return sd::reference::backward(spec, given[0].as<std::int64_t>(), given[1]);
  }
}

/// Appends a trial for each call of `spec`.
template <class Spec>
void add_trials(std::vector<Trial>& trials, const Spec& spec, Random& random) {
  constexpr bool sorts = std::is_same_v<Spec, sd::TopKSpec>;
  const std::int64_t extent = spec.input().shape()[spec.axis()];
  const std::size_t forward = trials.size();
  for (const sd::detail::CallDefinition& call : sd::detail::calls_of(spec)) {
    Trial trial{sd::detail::message(spec), call};
    const bool is_forward = trials.size() == forward;
    std::map<std::string, Values> read;
    sd::detail::HostOperands given;
    for (const Parameter& one : call.parameters()) {
      const std::string name = one.name;
      // Integers wrap, and those of 64 bits need them all.
      const std::int64_t most = one.type == DataType::int64   ? std::int64_t{1} << 34
                                : one.type == DataType::int32 ? 1 << 30
                                                              : 100;
      Values buffer = name == "indices" ? random_buffer(one, -extent, extent - 1, random)
                                        : random_buffer(one, -most, most, random);
      if (sorts && name == "indices" && !is_forward) buffer = trials[forward].after.back();
      if (sorts && name == "x" && sd::is_floating_point(one.type)) {
        for (double& value : buffer.values()) {
          if (random.one_in(extent / 4 + 8))
            value = random.pick<double>({NAN, -NAN, HUGE_VAL, -HUGE_VAL, -0.0, 0.0});
        }
      }
      if (one.access == sd::detail::Access::read)
        given.add(one.name, read.emplace(name, elements_of(one, buffer)).first->second);
      trial.before.push_back(std::move(buffer));
    }

    trial.after = trial.before;
    std::size_t i = given.size();
    for (const Values& result :
         is_forward ? on_host(spec, given) : sd::detail::only_result(gradient_of(spec, given))) {
      const Parameter& one = call.parameters()[i];
      Values& buffer = trial.after[i++];
      const double* next = result.values().data();
      for_each_element(one, buffer,
                       [&](double& value) { value = *next++ + (call.accumulates() ? value : 0); });
      buffer = sd::detail::converted(buffer, one.type);
    }
    trials.push_back(std::move(trial));
  }
}

/// Between them they have every kernel, and each way through it.
inline std::vector<Trial> chosen_trials() {
  Random random;
  std::vector<Trial> trials;
  const auto add = [&](const auto& builder) { add_trials(trials, builder.spec(), random); };
  add(sd::gather<sd::half>().input({9, 24}).indices<std::int64_t>({3, 701}).axis(0).training());
  add(sd::gather<std::int8_t>().input(test::nhwc({2, 3, 5, 7})).indices(sd::Shape()).axis(-2));
  add(sd::gather_elements<double>().input({5, 300}).indices({11, 299}).axis(0).training());
  add(sd::scatter_elements<float>()
          .input({7, 12})
          .indices(sd::Layout{40, 1}.broadcast_to({40, 8}))
          .axis(0));

  add(sd::cumulative_sum<sd::bfloat16>().input({2, 20008}).axis(1).reverse());
  add(sd::cumulative_sum<float>().input({2, 1001, 3}).axis(1).exclusive().training());
  add(sd::cumulative_sum<std::int64_t>().input({301, 19}).axis(1));

  add(sd::top_k<float>().input({2, 20001}).k(300));
  add(sd::top_k<std::int64_t>().input({8500, 2}).axis(0).k(8500).smallest());
  add(sd::top_k<sd::half>().input({301, 7}).k(2).training());
  return trials;
}

/// What is compiled into kernels comes mostly from the family.
inline std::vector<Trial> random_trials(Random& random) {
  Random family = random.family();
  const auto type = static_cast<DataType>(family.between(0, 7));
  const auto rank = static_cast<std::size_t>(family.between(1, 4));
  const auto axis = static_cast<std::size_t>(family.between(0, sd::Integer(rank - 1)));
  const auto some_extent = [&] { return family.pick<std::int64_t>({1, 2, 3, 8, 16, 33}); };
  sd::Shape shape(sd::Integers::filled(rank, 1));
  for (std::size_t i = 0; i < rank; ++i) {
    if (i != axis && shape.element_count() < 40) shape = shape.with(i, some_extent());
  }
  const std::int64_t longest = 40000 / shape.element_count();
  const auto some_length = [&] {
    const std::int64_t reach = std::min(family.pick<std::int64_t>({2, 16, 300, 20000}), longest);
    return random.between(reach / 2, reach) * family.pick({1, 1, 1, 4});
  };
  const std::int64_t length = some_length();
  shape = shape.with(axis, length);
  if (rank > 1 && random.one_in(20)) shape = shape.with(axis == 0 ? 1 : 0, 0);

  const bool strided = family.one_in(2);
  const auto laid_out = [&](const sd::Shape& one, bool may_broadcast) {
    return strided ? family.branch().any_strides(one, may_broadcast) : sd::Layout(one);
  };
  std::vector<Trial> trials;
  const auto add = [&](const auto& start, bool has_gradient) {
    auto builder = start.input(laid_out(shape, true))
                       .axis(axis)
                       .alignment(family.one_in(5) ? sd::size_of(type) : 16);
    const sd::Shape output = builder.spec().output().shape();
    builder = builder.output(laid_out(output, false));
    if (has_gradient && sd::is_floating_point(type)) {
      builder = builder.training()
                    .input_gradient(laid_out(shape, false))
                    .output_gradient(laid_out(output, true));
    }
    add_trials(trials, builder.spec(), random);
  };

  const DataType index_type = family.pick({DataType::int32, DataType::int64});
  const std::int64_t steps = std::min<std::int64_t>(some_length(), 2500);
  sd::Shape part = shape.with(axis, steps);
  if (axis > 0 && part[0] > 1) part = part.with(0, part[0] - family.between(0, 1));
  switch (random.problem() % Random::families % 5) {
    case 0:
      add(sd::cumulative_sum(type).exclusive(family.one_in(2)).reverse(family.one_in(2)), true);
      break;
    case 1:
      add(sd::scatter_elements(type)
              .indices(laid_out(part, true), index_type)
              .updates(laid_out(part, true))
              .add(family.one_in(2)),
          false);
      break;
    case 2: {
      const auto indices = family.pick<sd::Shape>({{}, {steps}, {3, steps / 3}});
      add(sd::gather(type).indices(laid_out(indices, true), index_type), true);
      break;
    }
    case 3: add(sd::gather_elements(type).indices(laid_out(part, true), index_type), true); break;
    default: {
      const std::int64_t k =
          std::min(length, random.pick<std::int64_t>({0, 1, 5, 64, 512, 513, 3000, length}));
      add(sd::top_k(type)
              .k(k)
              .smallest(family.one_in(2))
              .indices(laid_out(shape.with(axis, k), false)),
          true);
    }
  }
  return trials;
}

}  // namespace indexing_trials
