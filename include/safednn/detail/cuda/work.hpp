#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/cuda/capture.hpp"
#include "safednn/detail/cuda/foreign_graphs.hpp"

namespace safednn::detail {

/// Tells memory about one call that uses it, on one stream. All that the library enqueues on a
/// caller's tensors goes between `before` and `after`, once for each tensor.
class Work {
 public:
  /// Throws `InvalidArgument` inside a `CudaGraph`'s function, unless that is capturing `stream`.
  explicit Work(cudaStream_t stream) : stream_(stream), captured_(detail::is_capturing(stream)) {
    require(capture_ == nullptr || captured_, [] {
      return "this call is on another stream than the one that the CudaGraph is recording, so it "
             "would run once now, and never be replayed. Build it on the graph's context, or call "
             "it outside the graph's function.";
    });
    if (captured_ && capture_ == nullptr) holdings_ = GraphHoldings::of(stream);
  }

  [[nodiscard]] cudaStream_t stream() const noexcept { return stream_; }
  [[nodiscard]] bool is_captured() const noexcept { return captured_; }

  /// The id of the capture, if there is one.
  [[nodiscard]] std::optional<std::uint64_t> recording() const {
    if (!captured_) return std::nullopt;
    cudaStreamCaptureStatus status{};
    unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA's type.
    safednn::check(cudaStreamGetCaptureInfo(stream_, &status, &id), "cudaStreamGetCaptureInfo");
    return id;
  }

  /// Has the graph that is capturing the call keep `thing` alive.
  void keep(std::shared_ptr<const void> thing) const {
    if (capture_ != nullptr) return capture_->keep(std::move(thing));
    if (holdings_ != nullptr) holdings_->keep(std::move(thing));
  }

  void keep_memory(const std::shared_ptr<Storage>& storage) const {
    if (holdings_ != nullptr) storage->in_foreign_graph = true;
    keep(storage);
  }

  /// Makes the stream wait for what other streams do with `view`.
  void before(const AnyView& view, Use use) const {
    const std::shared_ptr<Storage>& storage = ViewAccess::storage(view);
    if (!storage || view.shape().empty()) return;
    if (captured_) return keep_memory(storage);
    storage->order().await(stream_, ViewAccess::place(view).hull(), changes(use));
  }

  /// What a `CudaGraph` writes counts from its first replay. The caller's own replays cannot be
  /// seen, so what those write counts at once.
  void after(const AnyView& view, Use use) const {
    const std::shared_ptr<Storage>& storage = ViewAccess::storage(view);
    if (!storage || view.shape().empty()) return;
    const Place place = ViewAccess::place(view);
    if (!captured_) storage->order().note(stream_, place.hull(), changes(use));
    if (use == Use::update) {
      storage->contents().update(place.hull(), place.has_no_gaps());
    } else if (changes(use)) {
      storage->contents().overwrite(place.hull());
    }
    if (capture_ != nullptr) return capture_->record(storage, place, use);
    if (use == Use::write || use == Use::update) storage->contents().mark_written(place);
  }

 private:
  cudaStream_t stream_;
  bool captured_;
  Capture* capture_ = Capture::current();
  GraphHoldings* holdings_ = nullptr;
};

}  // namespace safednn::detail
