#pragma once

// The nodes that wait for gradients, and hand them to the caller while backward goes on.

#include <cstddef>
#include <cstdint>
#include <gsl/util>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/cuda/event.hpp"
#include "safednn/detail/training/derived.hpp"
#include "safednn/training/bucket.hpp"

namespace safednn::detail {

/// It acts only within `during`, and so never while plans are tuned or timed.
class BucketExchange {
 public:
  explicit BucketExchange(BucketReducer reduce) noexcept : reduce_(std::move(reduce)) {}

  /// `record` captures the step on `stream`. `gradients` are all of them.
  void during(const Stream& stream, const AnyView& gradients, FunctionRef<void()> record) {
    if (!reduce_) return record();
    recording_ = {stream, Stream::create(stream.device(), cudaStreamNonBlocking), gradients};
    const auto done = gsl::finally([&] { recording_.reset(); });
    record();
  }

  /// After the `last`, the step waits for them all.
  void hand_over(std::int64_t begin, std::int64_t end, bool last) const {
    if (!recording_) return;
    const AnyView part = recording_->gradients.slice(0, begin, end);
    Event(recording_->step).precede(recording_->side);
    reduce_({ViewAccess::address(part), static_cast<std::size_t>(end - begin), part.type(),
             recording_->side.get()});
    if (last) Event(recording_->side).precede(recording_->step);
  }

 private:
  struct Capturing {
    Stream step, side;
    AnyView gradients;
  };

  BucketReducer reduce_;
  std::optional<Capturing> recording_;
};

/// Reads the `gradients`, which lie from `begin` up to `end` in the buffer of them all.
inline Node bucket_node(const GraphNodes& graph, const std::vector<ValueId>& gradients,
                        std::int64_t begin, std::int64_t end, bool last,
                        const std::shared_ptr<const BucketExchange>& exchange) {
  const DataType type = graph[gradients[0]].type;
  std::vector<Layout> layouts;
  layouts.reserve(gradients.size());
  for (const ValueId id : gradients) layouts.push_back(graph[id].layout);
  const auto describe = [=](std::int64_t alignment) {
    CallDefinition call({Call::step}, type, static_cast<std::size_t>(alignment));
    for (const Layout& layout : layouts) static_cast<void>(call.input("a gradient", layout));
    call.mark_as_minor();
    call.route("no kernel", [=](Route& route) {
      route.add(Step::make<HostStep>(
          "hand over", "reduce_gradients(), if given",
          [=](const Launch& /*on*/) { exchange->hand_over(begin, end, last); }));
    });
    return call;
  };
  Node node = derived_node(
      type, {"gradients ready", message("the gradients from ", begin, " up to ", end), describe},
      {});
  for (const ValueId id : gradients) node.operands.push_back({"a gradient", id});
  node.updates_state = true;
  return node;
}

}  // namespace safednn::detail
