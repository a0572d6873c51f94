#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/detail/cudnn/backend_descriptor.hpp"

namespace safednn::detail {

/// The descriptors that give one plan its addresses. Making one costs nearly a tenth of a launch,
/// and a program's addresses recur, so the recent ones are kept. Serves one thread at a time.
class VariantPacks {
 public:
  explicit VariantPacks(std::vector<std::int64_t> ids)
      : ids_(std::move(ids)), packs_(slots), addresses_(slots * width()) {}

  /// `addresses` has one for each id, and then the workspace's. Valid until the next call.
  [[nodiscard]] cudnnBackendDescriptor_t get(void* const* addresses) {
    std::uint64_t hash = 0;
    for (std::size_t i = 0; i < width(); ++i)
      hash = (hash ^ hash >> 32U ^ reinterpret_cast<std::uintptr_t>(addresses[i])) * golden_ratio;
    const std::size_t home = hash >> (64 - slot_bits);
    const auto tag = static_cast<std::uint8_t>(hash >> 32U | 1U);
    for (std::size_t probe = 0; probe < most_probes; ++probe) {
      const std::size_t slot = (home + probe) % slots;
      if (tags_[slot] == 0) return keep(slot, tag, addresses);
      if (tags_[slot] == tag &&
          std::equal(addresses, addresses + width(), &addresses_[slot * width()]))
        return packs_[slot].get();
    }
    // Freeing an old pack is slow, and wasted on addresses that never recur.
    if (++misses_ % 16 == 0) return keep(home, tag, addresses);
    passing_ = make(addresses);
    return passing_.get();
  }

 private:
  static constexpr unsigned slot_bits = 8;
  static constexpr std::size_t slots = std::size_t{1} << slot_bits;
  static constexpr std::size_t most_probes = 8;
  static constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

  [[nodiscard]] std::size_t width() const noexcept { return ids_.size() + 1; }

  [[nodiscard]] OwnedNode make(void* const* addresses) const {
    OwnedNode pack = detail::create_node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    detail::set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_.data(), ids_.size());
    detail::set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses,
                          ids_.size());
    detail::set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_WORKSPACE, addresses + ids_.size(),
                          1);
    safednn::check(cudnnBackendFinalize(pack.get()), "binding the operands");
    return pack;
  }

  cudnnBackendDescriptor_t keep(std::size_t slot, std::uint8_t tag, void* const* addresses) {
    packs_[slot] = make(addresses);
    tags_[slot] = tag;
    std::copy_n(addresses, width(), &addresses_[slot * width()]);
    return packs_[slot].get();
  }

  std::vector<std::int64_t> ids_;
  std::vector<OwnedNode> packs_;
  std::vector<void*> addresses_;            // Those of each slot's pack.
  std::array<std::uint8_t, slots> tags_{};  // A part of their hash, or 0 for an empty slot.
  OwnedNode passing_;
  unsigned misses_ = 0;
};

}  // namespace safednn::detail
