#include "safednn/backend/variant_packs.hpp"

#include <array>
#include <vector>

#include "support/catch.hpp"

namespace variant_packs_test {

using Addresses = std::array<void*, 3>;

Addresses held_by(cudnnBackendDescriptor_t pack) {
  Addresses held{};
  std::int64_t count = 0;
  cudnnBackendGetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 2,
                           &count, held.data());
  cudnnBackendGetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &count,
                           &held[2]);
  return held;
}

TEST_CASE("a variant pack has the addresses asked for, however many came before, and is kept") {
  safednn::detail::VariantPacks packs({1, 2});
  std::vector<char> memory(12 * 256);
  for (std::size_t turn = 0; turn < 5000; ++turn) {
    const std::size_t i = turn * 7 % 1728;
    const Addresses wanted{&memory[i % 12 * 256], &memory[i / 12 % 12 * 256],
                           &memory[i / 144 * 256]};
    const auto pack = packs.get(wanted.data());
    REQUIRE(held_by(pack) == wanted);
    REQUIRE(packs.get(wanted.data()) == pack);
  }
}

}  // namespace variant_packs_test
