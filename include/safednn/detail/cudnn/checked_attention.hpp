#pragma once

// The three calls of cuDNN's multi-head API, checked.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/descriptors/attention_reserve.hpp"
#include "safednn/descriptors/described_sequences.hpp"
#include "safednn/detail/cudnn/checked_call.hpp"
#include "safednn/detail/cudnn/reserve_state.hpp"
#include "safednn/detail/cudnn/sequences.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

/// Serves one call.
class CheckedAttention {
 public:
  /// `sequences` are the query, the key, the value, and the output or its gradient.
  CheckedAttention(const CheckedCall& call, const AttentionSetup& attention, const AnyView& packed,
                   const std::array<const DescribedSequences*, 4>& sequences, const Reserve* space)
      : call_(call),
        attention_(attention),
        weights_(packed),
        sequences_(sequences),
        reserve_(space != nullptr ? &space->state() : nullptr) {}

  void forward() {
    declare_shared("output", Access::write);
    run([&](const CheckedCall::Launch& on) {
      if (reserve_ != nullptr) {
        reserve_->stage = Stage::empty;
        clear_if_padded(on.memory[reserve], attention_.reserve_bytes(), on);
      }
      attention_.forward(call_.handle().get(), operands(on));
      // cuDNN ignores its `paddingFill`, and does not say what it leaves past a sequence's end.
      clear_padding(described(output), on.memory[output], on.work.stream());
    });
    if (reserve_ == nullptr) return;
    reserve_->log.add(saving_call());
    reserve_->query_lengths = described(query).lengths();
    reserve_->key_lengths = described(key).lengths();
    reserve_->weights = ViewAccess::storage(weights_);
    reserve_->weights_version = weights_version();
    reserve_->stage = Stage::after_forward;
  }

  void backward_data(const std::array<const DescribedSequences*, 3>& gradients) {
    declare_backward();
    constexpr std::array names{"d_query", "d_key", "d_value"};
    // Where each gradient is among the operands, and whether an earlier one has that place.
    std::array<std::size_t, 3> places{};
    std::array<bool, 3> is_added{};
    for (std::size_t i = 0; i < 3; ++i) {
      places.at(i) = declare_sequences(names.at(i), Access::write, i, *gradients.at(i));
      for (std::size_t j = 0; j < i && !is_added.at(i); ++j) {
        if (!is_same(views_[places.at(j)], views_.back())) continue;
        views_.pop_back();
        parameters_.pop_back();
        places.at(i) = places.at(j);
        is_added.at(i) = true;
      }
    }
    run([&](const CheckedCall::Launch& on) {
      const AttentionOperands given = operands(on);
      std::array<void*, 3> memory{};
      for (std::size_t i = 0; i < 3; ++i)
        memory.at(i) = is_added.at(i) ? room(on, output + i) : on.memory[places.at(i)];
      attention_.backward_data(call_.handle().get(), given, memory);
      for (std::size_t i = 0; i < 3; ++i) {
        clear_padding(described(i), memory.at(i), on.work.stream());
        if (is_added.at(i)) add(i, memory.at(i), on.memory[places.at(i)]);
      }
      if (attention_.spec().has_residual()) add(query, given.output.memory, memory[query]);
    });
    reserve_->d_output = ViewAccess::address(views_[output]);
    reserve_->stage = Stage::after_backward_data;
  }

  void backward_weights(const AnyView& gradients, FunctionRef<void()> require_set) {
    declare_backward();
    require(reserve_->stage == Stage::after_backward_data, [] {
      return "cuDNN computes these from what the inputs' gradients leave in the reserve. Call "
             "multi_head_attention_backward_data first.";
    });
    require(reserve_->d_output == ViewAccess::address(views_[output]), [] {
      return "multi_head_attention_backward_data had another d_output. Give both calls the same "
             "d_output.";
    });
    const double beta = call_.blend().beta;
    require(beta == 0 || beta == 1, [&] {
      return message("beta is ", beta, ". Give 0 to overwrite the gradients, or 1 to add to them.");
    });
    if (beta == 1) require_set();
    const std::size_t place = declare("the gradients", call_.result_access(), gradients);
    run([&](const CheckedCall::Launch& on) {
      attention_.backward_weights(call_.handle().get(), operands(on), on.memory[place], beta == 1);
    });
  }

 private:
  using Stage = ReserveState::Stage;

  /// The first operands of every call.
  enum Operand : std::size_t { query, key, value, output, weights, reserve };

  [[nodiscard]] const SeqData& described(std::size_t i) const {
    return sequences_.at(i)->descriptor();
  }

  static bool is_same(const AnyView& a, const AnyView& b) {
    return ViewAccess::address(a) == ViewAccess::address(b) && a.layout() == b.layout();
  }

  /// Returns its place.
  std::size_t declare(const char* name, Access access, const AnyView& view) {
    parameters_.push_back({name, access, view.type(), view.layout(), size_of(view.type())});
    views_.push_back(view);
    return views_.size() - 1;
  }

  /// For sequences that are laid out as operand `like` is, and have its lengths.
  std::size_t declare_sequences(const char* name, Access access, std::size_t like,
                                const DescribedSequences& given) {
    const DataType type = attention_.spec().type();
    Parameter parameter{name, access, type, attention_.layouts().at(like), size_of(type)};
    parameter.read_in_part = given.descriptor().is_padded();
    require_same_order(name, given.descriptor(), described(query));
    views_.push_back(given.view(parameter));
    parameters_.push_back(parameter);
    const bool of_queries = like == query || like == output;
    require_same_lengths(of_queries ? "query" : "key",
                         described(of_queries ? query : key).lengths(), name,
                         given.descriptor().lengths());
    return views_.size() - 1;
  }

  /// `last` is the output or its gradient, with the `access` that the reserve has too.
  void declare_shared(const char* last, Access access) {
    const std::array names{"query", "key", "value", last};
    for (const Operand i : {query, key, value, output})
      declare_sequences(names.at(i), i == output ? access : Access::read, i, *sequences_.at(i));
    require_shared_windows(attention_.spec().scores(), described(query), described(key));
    declare("the weight buffer", Access::read, weights_);
    if (reserve_ != nullptr) {
      require(reserve_->problem == ReserveState::problem_of(attention_), [&] {
        return message("the reserve was made for ", reserve_->problem, "; but this is ",
                       ReserveState::problem_of(attention_), ". Make it from this descriptor.");
      });
      declare("the reserve", access == Access::write ? access : Access::accumulate,
              reserve_->memory);
    }
    query_lengths_ =
        declare("the descriptor of query", Access::read, sequences_[query]->device_lengths());
    declare("the descriptor of key", Access::read, sequences_[key]->device_lengths());
    for (const auto* dropout : {&attention_.dropouts().scores, &attention_.dropouts().output}) {
      if (*dropout) declare("the attention descriptor", Access::accumulate, (*dropout)->state_);
    }
  }

  void declare_backward() {
    declare_shared("d_output", Access::read);
    require(reserve_->stage != Stage::empty, [] {
      return "no forward call has filled the reserve. Pass it to multi_head_attention_forward "
             "first.";
    });
    require(reserve_->weights.lock() == ViewAccess::storage(weights_), [] {
      return "the weights are not the forward call's. Pass those, before the inputs; the gradients "
             "come last.";
    });
    const Version then = reserve_->weights_version, now = weights_version();
    require(then.overwrite == now.overwrite && then.updates == now.updates, [] {
      return "the weights have changed since the forward call. Update them, or take their "
             "mutable_data(), after both backward calls.";
    });
    require_same_lengths("the forward call's query", reserve_->query_lengths, "query",
                         described(query).lengths());
    require_same_lengths("the forward call's key", reserve_->key_lengths, "key",
                         described(key).lengths());
  }

  [[nodiscard]] Version weights_version() const {
    return ViewAccess::storage(weights_)->contents().version(ViewAccess::place(weights_).hull());
  }

  [[nodiscard]] SavingCall saving_call() {
    for (std::size_t i = 0; i < logged_views_.size(); ++i) logged_views_.at(i) = &views_[i];
    return {{parameters_.data(), logged_views_.size()}, logged_views_, reserve, recording_};
  }

  void run(CheckedCall::Enqueue enqueue) {
    call_.run(parameters_, views_, room_offset(attention_, 6), [&](const CheckedCall::Launch& on) {
      recording_ = on.work.recording();
      if (parameters_[output].access == Access::read) reserve_->log.check(saving_call());
      if (reserve_ != nullptr) clear_if_padded(on.workspace, attention_.workspace_bytes(), on);
      enqueue(on);
    });
  }

  /// Training multiplies by 0 what cuDNN has not written there.
  void clear_if_padded(void* memory, std::size_t bytes, const CheckedCall::Launch& on) const {
    if (described(query).is_padded() || described(key).is_padded())
      safednn::check(cudaMemsetAsync(memory, 0, bytes, on.work.stream()), "cudaMemsetAsync");
  }

  [[nodiscard]] void* room(const CheckedCall::Launch& on, std::size_t which) const {
    return static_cast<std::byte*>(on.workspace) + room_offset(attention_, which);
  }

  /// With copies of those whose padding would reach a result.
  [[nodiscard]] AttentionOperands operands(const CheckedCall::Launch& on) const {
    const auto clean = [&](Operand i, bool matters) {
      return matters ? without_padding(described(i), on.memory[i], room(on, i), on.work.stream())
                     : on.memory[i];
    };
    void* const keys = clean(key, true);
    return {{described(query), clean(query, reserve_ != nullptr)},
            {described(key), keys},
            {described(value), is_same(views_[key], views_[value]) ? keys : clean(value, true)},
            {described(output), clean(output, parameters_[output].access == Access::read)},
            on.memory[query_lengths_],
            on.memory[query_lengths_ + 1],
            on.memory[weights],
            on.workspace,
            reserve_ != nullptr ? on.memory[reserve] : nullptr};
  }

  /// `to += from`, both laid out as operand `like`.
  void add(std::size_t like, const void* from, void* to) const {
    const DataType type = attention_.spec().type();
    const AnyTensorDescriptor flat(type, {1, 1, 1, described(like).layout().span()});
    safednn::check(cudnnAddTensor(call_.handle().get(), scaling(true, type), flat.get(), from,
                                  scaling(true, type), flat.get(), to),
                   "cudnnAddTensor");
  }

  CheckedCall call_;
  const AttentionSetup& attention_;
  const AnyView& weights_;
  std::array<const DescribedSequences*, 4> sequences_;
  ReserveState* reserve_;
  std::vector<Parameter> parameters_;
  std::vector<AnyView> views_;
  std::size_t query_lengths_ = 0;  // Their place. The key's follow.
  std::array<const AnyView*, reserve + 1> logged_views_{};
  std::optional<std::uint64_t> recording_;
};

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
