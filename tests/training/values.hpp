#pragma once

// Reading what a trainer holds and plans, and comparing it.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <safednn/training/trainer.hpp>
#include <string>

#include "support/operands.hpp"

namespace test::training {

using Values = sd::HostTensor<double>;

inline const auto descent = sd::sgd<float>().learning_rate(0.5);

inline double norm_of(const Values& values) {
  return std::sqrt(std::inner_product(values.values().begin(), values.values().end(),
                                      values.values().begin(), 0.0));
}

/// Of `factor * a` from `b`.
inline double distance(Values a, const Values& b, double factor = 1) {
  for (std::size_t i = 0; i < a.values().size(); ++i)
    a.values()[i] = factor * a.values()[i] - b.values()[i];
  return norm_of(a);
}

inline Values read(const sd::Trainer& trainer, const std::string& name) {
  return trainer.context().download_as<double>(trainer.tensor(name));
}

inline std::string pieces_of(const sd::Report& report) {
  std::string all = report.error;
  for (const sd::PlanReport& plan : report.plans) {
    const std::size_t start = plan.call.find('(') + 1;
    all += plan.call.substr(start, std::min(plan.call.find(" ->"), plan.call.size() - 1) - start) +
           "; ";
  }
  return all;
}

}  // namespace test::training
