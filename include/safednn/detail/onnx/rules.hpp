#pragma once

// The table of all operators.

#include <functional>
#include <map>
#include <string_view>

#include "safednn/detail/onnx/operators/elementwise.hpp"
#include "safednn/detail/onnx/operators/images.hpp"
#include "safednn/detail/onnx/operators/indexing.hpp"
#include "safednn/detail/onnx/operators/norms.hpp"
#include "safednn/detail/onnx/operators/products.hpp"
#include "safednn/detail/onnx/operators/sequences.hpp"

namespace safednn::detail::onnx {

inline const std::map<std::string_view, Rule>& all_rules() {
  static const auto rules = [] {
    std::map<std::string_view, Rule> all;
    for (const auto some : {elementwise_rules, shape_rules, indexing_rules, reduction_rules,
                            image_rules, product_rules, norm_rules, sequence_rules}) {
      for (const Rule& rule : some()) all.emplace(rule.op, rule);
    }
    return all;
  }();
  return rules;
}

/// Null for an operator that the library lacks.
inline const Rule* rule_of(std::string_view op) {
  const auto found = all_rules().find(op);
  return found != all_rules().end() ? &found->second : nullptr;
}

inline const Rule* rule_of(const Node& node) {
  return node.rule != nullptr ? node.rule : rule_of(node.op);
}

}  // namespace safednn::detail::onnx
