#pragma once

// The operands that attention and the whole layer declare alike.

#include <cstdint>
#include <optional>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/attention/pass.hpp"
#include "safednn/ops/attention/reference.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/places.hpp"
#include "safednn/specs/sequence_spec.hpp"

namespace safednn::detail {

/// An input with a row for each query or key. Where the lengths or a mask leave rows out,
/// as in a cache, those need never have been written.
inline Parameter rows_parameter(const SequenceSpec& spec, Rows rows, const char* name,
                                const Layout& layout, const char* setter) {
  Parameter parameter{name, Access::read, spec.type(), layout, spec.alignment(), setter};
  parameter.read_in_part = (rows == Rows::keys || spec.scores().has_query_lengths() ||
                            spec.scores().has_query_offsets()) &&
                           (rows == Rows::queries || spec.scores().has_unseen_keys());
  return parameter;
}

/// What attention's forward pass keeps for backward, laid out in an arena.
struct AttentionMemory {
  AttentionMemory(Arena& arena, const SequenceSpec& spec)
      : random(arena.take(DataType::int64, {2})),
        statistics(arena.take(accumulator_of(spec.type()), spec.scores().shape().with(3, 1))) {
    if (spec.scores().has_addend())
      swamped = arena.take(statistics.type, statistics.shape().with(3, 2));
  }

  TensorRef random;
  TensorRef statistics;
  std::optional<TensorRef> swamped;
};

inline void bind_scores(ScoreArguments& arguments, const GivenOperands& given) {
  if (const GivenOperands::One* const bias = given.named("bias")) arguments.bias = bias->layout;
  if (const GivenOperands::One* const mask = given.named("mask")) {
    arguments.mask = mask->layout;
    arguments.mask_type = mask->type;
  }
  arguments.query_lengths = arguments.query_lengths || given.named("query_lengths") != nullptr;
  arguments.key_lengths = arguments.key_lengths || given.named("key_lengths") != nullptr;
}

inline reference::ScoreOperands score_operands(const HostOperands& given) {
  const auto indices = [&](const char* name) { return given.named<std::int32_t>(name); };
  reference::ScoreOperands operands{given.named("bias"), given.named("mask"),
                                    indices("query_lengths"), indices("key_lengths")};
  operands.query_offsets = indices("query_offsets");
  operands.key_offsets = indices("key_offsets");
  operands.pages = indices("pages");
  operands.slopes = given.named("slopes");
  operands.sinks = given.named("sinks");
  return operands;
}

/// Declares the operands that are named at the call, which come last. `pages` counts the pool's.
inline void declare_named_operands(CallDefinition& call, const Scores& scores, ScoreTensors& pass,
                                   std::int64_t pages = 0) {
  const auto declare = [&](bool has, const char* name, DataType of, const Layout& layout) {
    return has ? std::optional(call.operand({name, Access::read, of, layout, 1})) : std::nullopt;
  };
  const Layout lengths{scores.sequences()}, heads{scores.shape()[1]};
  if (scores.bias()) pass.bias = call.input("bias", *scores.bias(), "bias");
  if (scores.mask())
    pass.mask = call.operand({"mask", Access::read, scores.mask_type(), *scores.mask(), 1, "mask"});
  pass.query_lengths =
      declare(scores.has_query_lengths(), "query_lengths", DataType::int32, lengths);
  pass.key_lengths = declare(scores.has_key_lengths(), "key_lengths", DataType::int32, lengths);
  if (scores.has_query_offsets())
    pass.query_offsets =
        declare_offsets(call, "query_offsets", scores.sequences(), scores.shape()[2]);
  if (scores.has_key_offsets())
    pass.key_offsets = declare_offsets(call, "key_offsets", scores.sequences(), scores.shape()[3]);
  if (scores.pages()) pass.pages = declare_pages(call, *scores.pages(), pages);
  pass.slopes = declare(scores.has_alibi(), "slopes", DataType::float32, heads);
  pass.sinks = declare(scores.has_sinks(), "sinks", call.type(), heads);
}

}  // namespace safednn::detail
