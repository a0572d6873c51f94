#pragma once

#include <cstdint>
#include <ostream>

#include "safednn/core/host_tensor.hpp"
#include "safednn/specs/sequence_spec.hpp"

namespace safednn {
namespace detail {

struct AttentionArguments : ScoreArguments {
  [[nodiscard]] static const char* name() noexcept { return "attention"; }
};

}  // namespace detail

/// A validated `softmax(scale * Q K^T + bias) V`, on a query (B, H, queries, D), a key (B, G, keys,
/// D) and a value (B, G, keys, Dv). Each of the G key heads serves H / G neighbouring query heads.
/// A query that sees no key gives zeros. Made by `attention<T>()...spec()`.
class AttentionSpec : public detail::SequenceSpec {
 public:
  AttentionSpec(DataType type, const detail::AttentionArguments& arguments)
      : SequenceSpec(type, arguments, detail::given(arguments.key, "key"),
                     detail::given(arguments.value, "value"), 4, "(B,H,S,D)") {
    using detail::message;
    const Shape& q = query().shape();
    const Shape& k = key().shape();
    const Shape& v = value().shape();
    detail::require(k[3] == q[3], [&] {
      return message("query ", q, " has a head size of ", q[3], ", but key ", k, " has ", k[3],
                     ". Make them equal; only the value's may differ. The key is not transposed.");
    });
    detail::require(k[1] == v[1], [&] {
      return message("key ", k, " has ", k[1], " heads, but value ", v, " has ", v[1],
                     ". Make them equal.");
    });
    detail::require(q[1] % k[1] == 0, [&] {
      return message("query ", q, " has ", q[1], " heads, which the ", k[1], " of key ", k,
                     " do not divide. Make them a multiple. Shapes are (B,H,S,D) whatever the "
                     "order in memory.");
    });
    check_sequences(arguments);
    const std::int64_t keys =
        arguments.pages ? Shape{arguments.pages->shape()[1], k[2]}.element_count() : k[2];
    place(arguments, Scores(arguments, type, {q[0], q[1], q[2], keys}, q[3]), v[3]);
  }

  friend std::ostream& operator<<(std::ostream& out, const AttentionSpec& spec) {
    out << "attention<" << spec.type() << ">: query " << spec.query() << ", key " << spec.key()
        << ", value " << spec.value();
    spec.print_rest(out);
    return out;
  }

 private:
  /// The queries and the keys must hold as many sequences, however each is arranged.
  void check_sequences(const detail::AttentionArguments& arguments) const;
  void check_pages(const detail::AttentionArguments& arguments) const;
};

/// The usual ALiBi slope of each head, as in BLOOM, for `sd::slopes`.
[[nodiscard]] HostTensor<float> alibi_slopes(Integer heads);

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/attention/spec-inl.hpp"
#endif
