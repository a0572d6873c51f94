#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/graph/host_constant.hpp"

namespace safednn::detail {

/// What builds have made of constants, under keys that say how. The shapes of a variable graph
/// share one, so each weight is folded and uploaded once. An entry lasts while the result of some
/// `take_used()` holds it.
class ConstantCache {
 public:
  using Used = std::vector<std::shared_ptr<const void>>;

  /// For a key. Constants with the same values in the same places get the same name.
  [[nodiscard]] std::string name_of(const HostConstant& constant) {
    std::string name = name_of(constant.source) + '+' + std::to_string(constant.offset);
    for (std::size_t axis = 0; axis < constant.view.rank(); ++axis) {
      name += ',' + std::to_string(constant.view.shape()[axis]) + ':' +
              std::to_string(constant.view.strides()[axis]);
    }
    return name + ';';
  }

  /// Stands for `key` in other keys.
  [[nodiscard]] std::string short_name(const std::string& key) { return entry(key).name; }

  [[nodiscard]] const std::vector<HostConstant>& on_host(
      const std::string& key, FunctionRef<std::vector<HostConstant>()> make) {
    Entry& found = entry(key);
    if (!found.on_host) found.on_host = make();
    return *found.on_host;
  }

  [[nodiscard]] const std::vector<AnyView>& on_device(const std::string& key,
                                                      FunctionRef<std::vector<AnyView>()> make) {
    Entry& found = entry(key);
    if (!found.on_device) found.on_device = make();
    return *found.on_device;
  }

  /// The entries that were asked for since the last call.
  [[nodiscard]] Used take_used() {
    for (auto one = entries_.begin(); one != entries_.end();)
      one = one->second.expired() ? entries_.erase(one) : std::next(one);
    return std::exchange(used_, {});
  }

 private:
  struct Entry {
    std::string name;  // Never used again.
    std::shared_ptr<const ConstantSource> source{};
    std::optional<std::vector<HostConstant>> on_host{};
    std::optional<std::vector<AnyView>> on_device{};
  };

  Entry& entry(const std::string& key) {
    std::weak_ptr<Entry>& known = entries_[key];
    std::shared_ptr<Entry> found = known.lock();
    if (!found) known = found = std::make_shared<Entry>(Entry{'#' + std::to_string(++made_)});
    used_.push_back(found);
    return *found;
  }

  /// A graph's function may give `constant()` a new copy of the same values for each shape.
  std::string name_of(const std::shared_ptr<const ConstantSource>& source) {
    const std::size_t size = static_cast<std::size_t>(source->count) * size_of(source->type);
    const auto* const bytes = static_cast<const std::byte*>(source->stored.get());
    const void* const address = source.get();
    Hash sample;
    if (bytes == nullptr) sample.add(&address, sizeof address);
    for (std::size_t at = 0; bytes != nullptr && at < size; at += (size / 512) | 1)
      sample.add(bytes + at, 1);

    for (std::string key = safednn::name_of(source->type) + sample.text();; key += '\'') {
      Entry& found = entry(key);
      if (!found.source) found.source = source;
      if (found.source == source ||
          (bytes != nullptr && found.source->stored && found.source->count == source->count &&
           std::memcmp(bytes, found.source->stored.get(), size) == 0))
        return found.name;
    }
  }

  std::unordered_map<std::string, std::weak_ptr<Entry>> entries_;
  Used used_;
  std::size_t made_ = 0;
};

}  // namespace safednn::detail
