#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/detail/core/text.hpp"
#include "safednn/detail/onnx/operators/reductions.hpp"
#include "safednn/ops/matmul.hpp"

namespace safednn::detail::onnx {

inline Symbol multiplied(const Call& c, const Symbol& left, const Symbol& right) {
  const Symbol a = floating(left);
  return c.graph.apply(matmul(a.type()), a, floating(right)).to(left.type());
}

/// Has `multiply` take the rows of `x` in the order in which they lie, which spares a copy.
template <class Multiply>
Symbol in_order_of_memory(const Symbol& x, const Multiply& multiply) {
  const Integers order = x.layout().axis_order();
  if (order.size() < 3 || order[order.size() - 1] + 1 != Integer(order.size())) return multiply(x);
  return permuted(multiply(permuted(x, order)), inverse_of(order));
}

inline Results matrix_product(const Call& c) {
  const auto multiply = [&](const Symbol& x) { return multiplied(c, x, c[1]); };
  return c.shape(1).rank() == 2 ? in_order_of_memory(c[0], multiply) : multiply(c[0]);
}

inline Results gemm(const Call& c) {
  const auto scaled = [](const Symbol& x, double factor) { return factor == 1 ? x : x * factor; };
  const Symbol w = floating(c.node.flag("transB") ? c[1].transposed() : c[1]);
  const auto multiply = [&](const Symbol& x) {
    const Symbol y = scaled(multiplied(c, floating(x), w), c.node.real("alpha", 1));
    const double beta = c.node.real("beta", 1);
    return (c.has(2) && beta != 0 ? y + scaled(floating(c[2]), beta) : y).to(x.type());
  };
  if (c.node.flag("transA")) return multiply(c[0].transposed());

  // Gemm takes only matrices, so an exporter joins axes that may not be neighbours in memory.
  const std::optional<Symbol>& source = c.tensor(0).source;
  if (!source || (c.has(2) && c.shape(2).rank() > 1)) return multiply(c[0]);
  std::size_t rows = 0;
  while (rows < source->shape().rank() && count_between(source->shape(), 0, rows) < c.shape()[0])
    ++rows;
  if (count_between(source->shape(), 0, rows) != c.shape()[0] || rows == source->shape().rank())
    return multiply(c[0]);
  const Shape apart(joined(extents_between(source->shape(), 0, rows), {c.shape()[1]}));
  if (!detail::reshaped(source->layout(), apart)) return multiply(c[0]);
  const Symbol y = in_order_of_memory(c.in_real(reshaped(*source, apart)), multiply);
  return reshaped(Tensor{y}, {c.shape()[0], w.shape()[1]});
}

/// A tensor of an einsum, with a letter for each axis.
struct Labelled {
  Symbol x;
  std::string letters;

  /// Those of its letters that are in `others`, or those that are not.
  [[nodiscard]] std::string those(bool are_in, const std::string& others) const {
    std::string found;
    std::copy_if(letters.begin(), letters.end(), std::back_inserter(found),
                 [&](char letter) { return (others.find(letter) != std::string::npos) == are_in; });
    return found;
  }

  [[nodiscard]] Integers axes(const std::string& some) const {
    Integers all;
    for (const char letter : some) all.push_back(Integer(letters.find(letter)));
    return all;
  }

  [[nodiscard]] Integers extents(const std::string& some) const {
    Integers all;
    for (const char letter : some) all.push_back(x.shape()[letters.find(letter)]);
    return all;
  }

  /// Summed over the letters that are not `needed`.
  [[nodiscard]] Labelled only(const Call& c, const std::string& needed) const {
    const std::string kept = those(true, needed);
    if (kept == letters) return *this;
    return {reshaped(reduced(c, Reducer::sum, x, axes(those(false, needed))), Shape(extents(kept))),
            kept};
  }

  /// With the axes of `batch`, and then one for each of the other two.
  [[nodiscard]] Symbol as_matrices(const std::string& batch, const std::string& rows,
                                   const std::string& columns) const {
    return reshaped(permuted(x, axes(batch + rows + columns)),
                    Shape(joined(extents(batch), {Shape(extents(rows)).element_count(),
                                                  Shape(extents(columns)).element_count()})));
  }
};

/// The letters of `term`, with digits for the last `open` axes of an ellipsis.
inline std::string letters_of(std::string_view term, std::size_t open) {
  std::string letters(term);
  const std::size_t dots = letters.find("...");
  if (dots != std::string::npos)
    letters.replace(dots, 3, std::string("76543210").substr(max_rank - std::min(open, max_rank)));
  return letters;
}

inline const char* takes_diagonal(const Node& node) {
  const Attribute* const equation = node.find("equation");
  std::string term;
  for (const char letter : equation != nullptr ? join(equation->texts, ",") : "") {
    if (letter == ',' || letter == '>') term.clear();
    if (letter == '.' || letter == ' ') continue;
    if (term.find(letter) != std::string::npos) return "a term that repeats a letter";
    term += letter;
  }
  return nullptr;
}

inline Results einsum(const Call& c) {
  std::string equation = c.node.text("equation");
  equation.erase(std::remove(equation.begin(), equation.end(), ' '), equation.end());
  const std::size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  const auto require_valid = [&](bool condition) {
    require(condition, [&] {
      return message("the equation ", quoted_name(equation),
                     " does not suit its inputs. Check their ranks.");
    });
  };
  require_valid(equation.size() <= 1024);

  std::vector<Labelled> all;
  std::string seen;
  std::size_t open = 0;
  for (std::size_t i = 0; i < c.operands.size(); ++i) {
    const std::string_view term = take_field(terms, ',');
    const std::size_t own =
        c.shape(i).rank() - std::min(c.shape(i).rank(), letters_of(term, 0).size());
    all.push_back({floating(c[i]), letters_of(term, own)});
    require_valid(all.back().letters.size() == c.shape(i).rank());
    seen += all.back().letters;
    open = std::max(open, own);
  }
  std::string once;
  std::copy_if(seen.begin(), seen.end(), std::back_inserter(once), [&](char letter) {
    return letter > '9' && std::count(seen.begin(), seen.end(), letter) == 1;
  });
  std::sort(once.begin(), once.end());
  const std::string wanted =
      letters_of(arrow != std::string::npos ? equation.substr(arrow + 2) : "..." + once, open);
  require_valid(!all.empty() && terms.empty() &&
                wanted.find_first_not_of(seen) == std::string::npos);

  Labelled y = all[0];
  for (std::size_t i = 1; i < all.size(); ++i) {
    std::string later = wanted;
    for (std::size_t j = i + 1; j < all.size(); ++j) later += all[j].letters;
    const Labelled a = y.only(c, later + all[i].letters), b = all[i].only(c, later + a.letters);
    const std::string rows = a.those(false, b.letters), columns = b.those(false, a.letters);
    const std::string summed = a.those(false, later), batch = a.those(false, rows + summed);
    const Symbol product =
        multiplied(c, a.as_matrices(batch, rows, summed), b.as_matrices(batch, summed, columns));
    const Integers leading = extents_between(product.shape(), 0, batch.size());
    y = {reshaped(product, Shape(joined(joined(leading, a.extents(rows)), b.extents(columns)))),
         message(batch, rows, columns)};
  }
  y = y.only(c, wanted);
  return permuted(y.x, y.axes(wanted)).to(c[0].type());
}

inline std::vector<Rule> product_rules() {
  return {
      {"MatMul", matrix_product, "xx", "", Range::product},
      {"Gemm", gemm, "xxx", "alpha beta transA transB", Range::product},
      {"Einsum", einsum, "x*", "equation", Range::product, 1, takes_diagonal},
  };
}

}  // namespace safednn::detail::onnx
