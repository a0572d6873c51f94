#pragma once

// The part of a row reduction's kernel that holds its formulas: plain structs and functions, which
// `row_reduction_source` calls.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "safednn/detail/kernels/row_reduction.hpp"

namespace safednn::detail {

/// How the kernel reaches one tensor: by `a.<name>`, and the strides and the step of that name.
struct RowAccess {
  std::string name;
  DataType type;
  std::int64_t lanes;
  bool packed;           ///< Its lanes are neighbours, and aligned.
  bool per_row;          ///< It is constant along a row.
  bool is_late = false;  ///< It is loaded only as the elements are written.
};

class RowReductionCode {
 public:
  /// `tensors` are the inputs, the results, and then the elements.
  [[nodiscard]] static std::string write(const RowReduction& reduction,
                                         const std::vector<RowAccess>& tensors) {
    const RowReductionCode code(reduction, tensors);
    return code.structs() + code.fetches() + code.totals() + code.values() + code.stores();
  }

 private:
  RowReductionCode(const RowReduction& reduction, const std::vector<RowAccess>& tensors)
      : of_(reduction), tensors_(tensors) {
    for (const RowReduction::Input& input : of_.inputs)
      names_ += message("  const auto ", input.name, " = widen(here.", input.name, "[lane]);\n");
    for (const auto& real : of_.reals)
      names_ += message("  const Real ", real.first, " = Real(a.", real.first, ");\n");
    names_ +=
        "  const Real unit = here.unit[lane % ROWS];\n"
        "  const index i = here.i + (here.terms_before + lane) * index(a.i_step);\n"
        "  const index row_number = here.first_row + lane % ROWS;\n";
    for (const RowReduction::Total& total : of_.totals)
      total_names_ += message("  const auto& ", total.name, " = totals.", total.name, ";\n");
  }

  static std::string function(const std::string& signature, const std::string& body) {
    return message("__forceinline__ ", signature, " {\n", body, "}\n");
  }

  /// "<edge, lanes, packed>(address, step", for a `take` or a `put` that is `beyond` the row's
  /// start.
  static std::string place(const RowAccess& tensor, const std::string& beyond) {
    const std::string field = "a." + tensor.name;
    return message('<', tensor.per_row ? "false, " : "EDGE, ", tensor.lanes, ", ", tensor.packed,
                   ">(", field, " + row.offset(", field, "_stride) + ", beyond, ", ", field,
                   "_step");
  }
  static std::string at_term(const RowAccess& tensor) {
    return message("term.offset(a.", tensor.name, "_term_stride) + here.terms_before");
  }

  static std::string fetch(const RowAccess& input) {
    return message("  here.", input.name, " = take",
                   place(input, input.per_row ? "0" : at_term(input)), ");\n");
  }

  /// A function for a pack of terms, or for the one at an EDGE.
  static std::string term_function(const std::string& signature, const std::string& body) {
    return "template <bool EDGE>\n" + function(signature, body);
  }

  [[nodiscard]] std::string structs() const {
    std::string elements, totals, running, values;
    for (std::size_t i = 0; i < of_.inputs.size(); ++i)
      elements +=
          message("Pack<", tensors_[i].type, ", ", tensors_[i].lanes, "> ", tensors_[i].name, "; ");
    for (const RowReduction::Total& total : of_.totals) {
      totals += message(total.kind.name, ' ', total.name, "; ");
      running += message("Running<", total.kind.name, "> ", total.name, "; ");
    }
    for (const RowReduction::Value& value : of_.values)
      values += message("Real ", value.name, "; ");
    return message("struct Elements { ", elements,
                   "index i, terms_before, first_row; Pack<Real, ROWS> unit; };\n",
                   "struct Totals { ", totals, "};\n", "struct RunningTotals { ", running, "};\n",
                   "struct Values { ", values, "};\n");
  }

  [[nodiscard]] std::string fetches() const {
    std::string for_row, for_term;
    for (std::size_t i = 0; i < of_.inputs.size(); ++i) {
      const RowAccess& input = tensors_[i];
      if (!input.is_late) (input.per_row ? for_row : for_term) += fetch(input);
    }
    return function("void fetch_for_row(const Arguments& a, const Row& row, Elements& here)",
                    for_row) +
           term_function(
               "void fetch_for_term(const Arguments& a, const Row& row, const Term& term, "
               "Elements& here)",
               for_term);
  }

  [[nodiscard]] std::string totals() const {
    std::string add, merge, settle, unit = "1";
    for (const RowReduction::Total& total : of_.totals) {
      add += message("  running.", total.name, ".add((", total.term, "), i);\n");
      merge += message("  totals.", total.name, ".merge(other.", total.name, ");\n");
      settle += message("  totals.", total.name, " = running.", total.name, ".total();\n");
    }
    if (of_.scaling != RowReduction::Scaling::none)
      unit = message("unit_for(totals.", of_.totals.at(0).name, ", ",
                     of_.scaling == RowReduction::Scaling::either_way, ')');
    return function(
               "void add_term(const Arguments& a, RunningTotals& running, const Elements& here, "
               "int lane)",
               names_ + add) +
           function("void merge(Totals& totals, const Totals& other)", merge) +
           function("void settle(Totals& totals, const RunningTotals& running)", settle) +
           function("Real unit_of(const Totals& totals)", message("  return ", unit, ";\n"));
  }

  [[nodiscard]] std::string values() const {
    std::string derived, all;
    for (const RowReduction::Value& value : of_.values) {
      derived += message("  const Real ", value.name, " = (", value.formula, ");\n");
      all += value.name + ", ";
    }
    return function(
        "Values values_of(const Arguments& a, const Totals& totals, const Elements& here, int "
        "lane)",
        message(names_, total_names_, derived, "  return {", all, "};\n"));
  }

  /// `<name>_of`, which computes one lane of a result.
  [[nodiscard]] std::string formula_of(const RowAccess& tensor,
                                       const RowReduction::Result& result) const {
    std::string body = names_ + total_names_;
    for (const RowReduction::Value& value : of_.values)
      body += message("  const Real ", value.name, " = values.", value.name, ";\n");
    return function(message("auto ", tensor.name,
                            "_of(const Arguments& a, const Totals& totals, const Values& values, "
                            "const Elements& here, int lane)"),
                    message(body, "  return (", result.formula, ");\n"));
  }

  static std::string put(const RowAccess& tensor, const std::string& beyond, const char* totals) {
    return message("  put", place(tensor, beyond), ", a.", tensor.name,
                   "_accumulates, [&](int lane) { return ", tensor.name, "_of(a, ", totals,
                   ", values[lane % ROWS], here, lane); });\n");
  }

  [[nodiscard]] std::string stores() const {
    std::string formulas, results, elements;
    std::size_t next = of_.inputs.size();
    for (const RowReduction::Result& result : of_.results) {
      formulas += formula_of(tensors_[next], result);
      results += put(tensors_[next++], "beyond", "totals[lane]");
    }
    if (of_.elements) {
      formulas += formula_of(tensors_[next], *of_.elements);
      for (const RowAccess& input : tensors_) elements += input.is_late ? fetch(input) : "";
      elements += put(tensors_[next], at_term(tensors_[next]), "totals");
    }
    return formulas +
           function(
               "void store_results(const Arguments& a, const Row& row, index beyond, const Totals "
               "(&totals)[ROWS], const Values (&values)[ROWS], const Elements& here)",
               results) +
           term_function(
               "void store_elements(const Arguments& a, const Row& row, const Term& term, const "
               "Totals& totals, const Values (&values)[ROWS], Elements here)",
               elements);
  }

  const RowReduction& of_;
  const std::vector<RowAccess>& tensors_;
  std::string names_, total_names_;  // Declarations of what the formulas may name.
};

}  // namespace safednn::detail
