#pragma once

// cuDNN's v8 recurrent API, on some of a network's layers. Its sequences have their steps first.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/narrow>
#include <utility>
#include <vector>

#include "safednn/cuda/device.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/ops/recurrent/spec.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn::detail {

SAFEDNN_BEGIN_DEPRECATED_CALLS

struct LayerRange {
  std::int64_t first, count;
};

/// The addresses of one call; null for what it lacks. The lengths are on the host.
struct RecurrentMemory {
  const std::int32_t* lengths;
  void *x, *y, *initial_hidden, *initial_cell;
  void *final_hidden, *final_cell;  ///< Backward: their gradients.
  void *dx, *dy, *d_initial_hidden, *d_initial_cell;
  void *weights, *d_weights;  ///< In cuDNN's own order.
  void *workspace, *reserve;
};

/// The products that cuDNN hands on for a network: over its features, and in training over its
/// steps and sequences, for the weights' gradient. That of a projection gets no workspace, and so
/// is never split.
inline std::vector<InnerProductJob> inner_products(const RecurrentSpec& spec, bool training) {
  const Shape& x = spec.input().shape();
  const std::int64_t rows = spec.gates() * spec.hidden_size();
  const std::int64_t last_input = spec.input_size(spec.layers() - 1);
  std::vector<InnerProductJob> jobs;
  for (const std::int64_t features : {x[2], last_input, spec.output_size(), spec.hidden_size()})
    jobs.push_back({spec.type(), features});
  if (!training) return jobs;
  jobs.push_back({spec.type(), rows});
  const auto add_gradient = [&](std::int64_t terms, std::int64_t columns) {
    jobs.push_back(
        {spec.type(), terms, rows * columns, /*over_features=*/false, spec.has_lengths()});
  };
  add_gradient(x[0] * x[1], std::min(x[2], last_input));
  add_gradient(x[0] * (x[1] - 1), spec.output_size());
  if (spec.has_initial_state()) add_gradient(x[0], spec.output_size());
  return jobs;
}

/// The type of what cuDNN is given. A 16-bit network that an erratum or the GPU forbids runs in
/// TF32 or float, which hold all of its values.
inline DataType working_type(const RecurrentSpec& spec, bool training, const Platform& on) {
  if (on.lacks(spec.type())) return DataType::float32;
  for (const InnerProductJob& job : inner_products(spec, training)) {
    if (find_erratum(on, job) != nullptr) return DataType::float32;
  }
  return spec.type();
}

class RecurrentSetup {
 public:
  /// Bytes that lie together both among the spec's weights and among cuDNN's.
  struct Run {
    std::size_t ours, theirs, bytes;
  };

  /// `type` is the `working_type`.
  RecurrentSetup(cudnnHandle_t handle, const RecurrentSpec& spec, DataType type,
                 const Policy& policy, LayerRange layers, bool training)
      : spec_(spec), type_(type), layers_(layers), training_(training), full_(*this, nullptr) {
    const std::int64_t hidden = spec.hidden_size();
    safednn::check(cudnnSetDropoutDescriptor(no_dropout_.get(), handle, 0, nullptr, 0, 0),
                   "cudnnSetDropoutDescriptor");
    constexpr std::array modes{CUDNN_RNN_TANH, CUDNN_RNN_RELU, CUDNN_LSTM, CUDNN_GRU};
    safednn::check(
        cudnnSetRNNDescriptor_v8(
            rnn_.get(), is_persistent() ? CUDNN_RNN_ALGO_PERSIST_STATIC : CUDNN_RNN_ALGO_STANDARD,
            modes.at(static_cast<std::size_t>(spec.cell())),
            spec.has_bias() ? CUDNN_RNN_DOUBLE_BIAS : CUDNN_RNN_NO_BIAS,
            spec.directions() == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
            to_cudnn(type), to_cudnn(accumulator_of(type)),
            math_type(type, type == spec.type() ? policy : policy.allow_tf32()),
            gsl::narrow<int>(spec.input_size(layers.first)), gsl::narrow<int>(hidden),
            gsl::narrow<int>(spec.output_size()), gsl::narrow<int>(layers.count), no_dropout_.get(),
            CUDNN_RNN_PADDED_IO_ENABLED),
        "cudnnSetRNNDescriptor_v8");
    describe_state(hidden_, spec.hidden_state());
    describe_state(cell_, spec.cell_state());
    safednn::check(cudnnGetRNNWeightSpaceSize(handle, rnn_.get(), &weight_bytes_),
                   "cudnnGetRNNWeightSpaceSize");
    safednn::check(cudnnGetRNNTempSpaceSizes(handle, rnn_.get(), mode(), full_.x.get(),
                                             &workspace_bytes_, &reserve_bytes_),
                   "cudnnGetRNNTempSpaceSizes");
    for (const WeightPlace& place : spec.weight_places()) {
      if (place.layer >= layers.first && place.layer < layers.first + layers.count)
        add_runs(handle, place);
    }
  }

  [[nodiscard]] std::size_t weight_bytes() const noexcept { return weight_bytes_; }
  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return workspace_bytes_; }
  [[nodiscard]] std::size_t reserve_bytes() const noexcept { return reserve_bytes_; }
  [[nodiscard]] const std::vector<Run>& runs() const noexcept { return runs_; }

  void forward(cudnnHandle_t handle, const RecurrentMemory& at) const {
    with_sequences(at, [&](const Sequences& data) {
      safednn::check(
          cudnnRNNForward(handle, rnn_.get(), mode(), nullptr, data.x.get(), at.x, data.y.get(),
                          at.y, hidden_.get(), at.initial_hidden, at.final_hidden, cell_.get(),
                          at.initial_cell, at.final_cell, weight_bytes_, at.weights,
                          workspace_bytes_, at.workspace, reserve_bytes_, at.reserve),
          "cudnnRNNForward");
    });
  }

  /// Adds to `d_weights`, and changes the reserve.
  void backward(cudnnHandle_t handle, const RecurrentMemory& at) const {
    with_sequences(at, [&](const Sequences& data) {
      safednn::check(cudnnRNNBackwardData_v8(handle, rnn_.get(), nullptr, data.y.get(), at.y, at.dy,
                                             data.x.get(), at.dx, hidden_.get(), at.initial_hidden,
                                             at.final_hidden, at.d_initial_hidden, cell_.get(),
                                             at.initial_cell, at.final_cell, at.d_initial_cell,
                                             weight_bytes_, at.weights, workspace_bytes_,
                                             at.workspace, reserve_bytes_, at.reserve),
                     "cudnnRNNBackwardData_v8");
      safednn::check(cudnnRNNBackwardWeights_v8(
                         handle, rnn_.get(), CUDNN_WGRAD_MODE_ADD, nullptr, data.x.get(), at.x,
                         hidden_.get(), at.initial_hidden, data.y.get(), at.y, weight_bytes_,
                         at.d_weights, workspace_bytes_, at.workspace, reserve_bytes_, at.reserve),
                     "cudnnRNNBackwardWeights_v8");
    });
  }

 private:
  using Data = Descriptor<cudnnRNNDataDescriptor_t, cudnnCreateRNNDataDescriptor,
                          cudnnDestroyRNNDataDescriptor>;
  using State = Descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor,
                           cudnnDestroyTensorDescriptor>;

  struct Sequences {
    Sequences(const RecurrentSetup& setup, const std::int32_t* given) {
      const RecurrentSpec& spec = setup.spec_;
      const int steps = gsl::narrow<int>(spec.input().shape()[1]);
      std::vector<int> lengths(static_cast<std::size_t>(spec.input().shape()[0]), steps);
      if (given != nullptr) std::copy_n(given, lengths.size(), lengths.begin());
      double zero = 0;  // In any type.
      for (const auto& [data, width] : {std::pair{&x, spec.input_size(setup.layers_.first)},
                                        std::pair{&y, spec.output().shape()[2]}}) {
        safednn::check(cudnnSetRNNDataDescriptor(data->get(), to_cudnn(setup.type_),
                                                 CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED, steps,
                                                 gsl::narrow<int>(lengths.size()),
                                                 gsl::narrow<int>(width), lengths.data(), &zero),
                       "cudnnSetRNNDataDescriptor");
      }
    }

    Data x, y;
  };

  template <class Use>
  void with_sequences(const RecurrentMemory& at, const Use& use) const {
    at.lengths != nullptr ? use(Sequences(*this, at.lengths)) : use(full_);
  }

  /// The kernel that keeps the weights on the chip is twice as fast, but tells what it cannot do
  /// only when it runs. So it gets only the kind of layer that PyTorch gives it.
  [[nodiscard]] bool is_persistent() const {
    const Platform on = Platform::of_device(current_device());
    const std::int64_t batch = spec_.input().shape()[0], hidden = spec_.hidden_size();
    return (on.architecture == 80 || on.architecture == 90) &&
           find_erratum(on, PersistentRecurrentJob()) == nullptr && type_ == DataType::float16 &&
           spec_.cell() != Cell::gru && layers_.count == 1 && spec_.directions() == 1 &&
           !spec_.has_projection() && !spec_.has_lengths() && spec_.has_bias() && hidden <= 1024 &&
           hidden % 128 == 0 && spec_.input_size(layers_.first) % 128 == 0 && batch % 8 == 0 &&
           batch <= 128;
  }

  [[nodiscard]] cudnnForwardMode_t mode() const noexcept {
    return training_ ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
  }

  void describe_state(const State& state, const Shape& all) const {
    const Layout own = all.with(0, layers_.count * spec_.directions());
    safednn::check(cudnnSetTensorNdDescriptor(state.get(), to_cudnn(type_), 3,
                                              to_ints(own.shape().extents()).data(),
                                              to_ints(own.strides()).data()),
                   "describing a state");
  }

  /// cuDNN tells where each gate is only as an address, which it does not read.
  void add_runs(cudnnHandle_t handle, const WeightPlace& place) {
    const bool projects = place.part == RecurrentPart::projection;
    const bool of_hidden =
        place.part == RecurrentPart::hidden_weight || place.part == RecurrentPart::hidden_bias;
    const std::int64_t gates = projects ? 1 : spec_.gates();
    const std::size_t bytes =
        static_cast<std::size_t>(place.shape.element_count() / gates) * size_of(type_);
    const auto layer = gsl::narrow<int>((place.layer - layers_.first) * spec_.directions() +
                                        (place.reverse ? 1 : 0));
    constexpr std::uintptr_t base = 1 << 20;
    const State of_matrix, of_bias;
    for (std::int64_t gate = 0; gate < gates; ++gate) {
      void* matrix = nullptr;
      void* bias = nullptr;
      const auto id = gsl::narrow<int>(gate + (projects ? 2 : of_hidden ? 1 : 0) * spec_.gates());
      safednn::check(cudnnGetRNNWeightParams(handle, rnn_.get(), layer, weight_bytes_,
                                             reinterpret_cast<void*>(base), id, of_matrix.get(),
                                             &matrix, of_bias.get(), &bias),
                     "cudnnGetRNNWeightParams");
      const Run run{
          static_cast<std::size_t>(place.offset) * size_of(type_) +
              static_cast<std::size_t>(gate) * bytes,
          reinterpret_cast<std::uintptr_t>(place.shape.rank() == 2 ? matrix : bias) - base, bytes};
      if (!runs_.empty() && runs_.back().ours + runs_.back().bytes == run.ours &&
          runs_.back().theirs + runs_.back().bytes == run.theirs) {
        runs_.back().bytes += bytes;
      } else {
        runs_.push_back(run);
      }
    }
  }

  RecurrentSpec spec_;
  DataType type_;
  LayerRange layers_;
  bool training_;
  Sequences full_;
  Descriptor<cudnnDropoutDescriptor_t, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor>
      no_dropout_;
  Descriptor<cudnnRNNDescriptor_t, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor> rnn_;
  State hidden_, cell_;
  std::size_t weight_bytes_ = 0, workspace_bytes_ = 0, reserve_bytes_ = 0;
  std::vector<Run> runs_;
};

SAFEDNN_END_DEPRECATED_CALLS

/// Throws `Unsupported` for a network past cuDNN's limits, or a cuDNN without the recurrent API.
inline void require_cudnn_recurrent(const RecurrentSpec& spec) {
  require_cudnn_part("adv", "a recurrent network");
  constexpr std::int64_t most_steps = 65535;
  require<Unsupported>(spec.input().shape()[1] <= most_steps, [&] {
    return message(
        "cuDNN takes up to ", most_steps, " steps, but the input is ", spec.input().shape(),
        ". Cut the sequence, and carry the state over with final_state() and initial_state().");
  });
  require<Unsupported>(
      std::max({spec.input().element_count(), spec.output().element_count(),
                spec.cell_state().element_count(), spec.weights()[0]}) <= int_limit,
      [] {
        return "cuDNN takes tensors of up to 2^31 - 1 elements. Use a smaller batch, or cut the "
               "sequence.";
      });
}

}  // namespace safednn::detail
