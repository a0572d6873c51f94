#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/training/differentiate.hpp"
#include "safednn/training/gradients.hpp"

namespace safednn {
namespace detail {

/// Without `dy`, `y` is a loss.
inline std::vector<Symbol> add_gradients(const Symbol& y, const Symbol* dy,
                                         const std::vector<Symbol>& xs, SourceLocation where) {
  GraphNodes& written = GraphAccess::nodes(y);
  GraphNodes graph = written;
  std::vector<ValueId> of;
  const auto name_of_x = [&](std::size_t i) {
    const std::string& name = graph[of[i]].name;
    return name.empty() ? message("symbol ", i, " of the list") : message('"', name, '"');
  };
  const ValueId seed = with_error_location("gradients", where, [&] {
    for (const Symbol& x : xs) {
      of.push_back(GraphAccess::id_in(written, x));
      require(graph.owner(of.back()) == of.back(), [&] {
        return message(name_of_x(of.size() - 1),
                       " is a view. Give the symbol that it was made from, and take the same view "
                       "of its gradient.");
      });
      require(is_floating_point(x.type()), [&] {
        return message(name_of_x(of.size() - 1), " holds ", x.type(),
                       ", which has no gradient. Leave it out.");
      });
    }
    if (dy == nullptr) {
      require_loss(y.type(), y.shape());
      return add_filled(graph, y.type(), y.shape(), 1);
    }
    require(dy->shape() == y.shape() && dy->type() == y.type(), [&] {
      return message("y is ", y.type(), ' ', y.shape(), ", but dy ", dy->type(), ' ', dy->shape(),
                     ". Give dy that type and that shape.");
    });
    return GraphAccess::id_in(written, *dy);
  });
  const std::vector<std::optional<ValueId>> found =
      Differentiator::run(graph, GraphAccess::id_in(written, y), seed, of, where);
  with_error_location("gradients", where, [&] {
    for (std::size_t i = 0; i < found.size(); ++i) {
      require(found[i].has_value(), [&] {
        return message("y does not depend on ", name_of_x(i),
                       ", or only through integers or detached(). Leave it out.");
      });
    }
  });
  written = std::move(graph);
  std::vector<Symbol> symbols;
  symbols.reserve(found.size());
  for (const std::optional<ValueId>& id : found) symbols.push_back(GraphAccess::beside(y, *id));
  return symbols;
}

}  // namespace detail

SAFEDNN_INLINE std::vector<Symbol> gradients(const Symbol& y, const std::vector<Symbol>& xs,
                                             SourceLocation where) {
  return detail::add_gradients(y, nullptr, xs, where);
}

SAFEDNN_INLINE std::vector<Symbol> gradients(const Symbol& y, const Symbol& dy,
                                             const std::vector<Symbol>& xs, SourceLocation where) {
  return detail::add_gradients(y, &dy, xs, where);
}

}  // namespace safednn
