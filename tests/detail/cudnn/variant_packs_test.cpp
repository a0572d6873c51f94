#include "safednn/detail/cudnn/variant_packs.hpp"

#include <array>
#include <set>
#include <vector>

#include "support/catch.hpp"

namespace variant_packs_test {

using safednn::detail::VariantPacks;

TEST_CASE("each set of addresses has a variant pack of its own, which is kept") {
  VariantPacks packs({1, 2});
  std::array<char, 3> memory{};
  std::set<cudnnBackendDescriptor_t> seen;
  for (std::size_t i = 0; i < 54; ++i) {
    const std::array<void*, 3> addresses{&memory[i % 3], &memory[i / 3 % 3], &memory[i / 9 % 3]};
    CHECK(seen.insert(packs.get(addresses.data())).second == (i < 27));
  }
}

TEST_CASE("a variant pack is the one asked for, however many came before") {
  VariantPacks packs({1});
  std::vector<char> memory(1000);
  for (std::size_t turn = 0; turn < 20'000; ++turn) {
    const std::array<void*, 2> addresses{memory.data(), &memory[turn * 7 % memory.size()]};
    void* workspace = nullptr;  // The one address that cuDNN tells.
    std::int64_t count = 0;
    cudnnBackendGetAttribute(packs.get(addresses.data()), CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                             CUDNN_TYPE_VOID_PTR, 1, &count, &workspace);
    REQUIRE(workspace == addresses[1]);
  }
}

}  // namespace variant_packs_test
