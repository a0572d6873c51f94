#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>

#include "harness.hpp"

namespace bench {

/// Scatters caches of (B, G, capacity, D) over pages in a random order, as a server leaves them.
class ShuffledPages {
 public:
  ShuffledPages(const sd::Context& gpu, const sd::Shape& cache, std::int64_t page_size)
      : gpu_(gpu),
        pool_{cache[0] * cache[2] / page_size, cache[1], page_size, cache[3]},
        table_({cache[0], cache[2] / page_size}),
        sources_({pool_[0]}) {
    const auto sources = sources_.values();
    std::iota(sources.begin(), sources.end(), 0);
    std::shuffle(sources.begin(), sources.end(), std::mt19937(1));
    std::int32_t page = 0;
    for (const std::int32_t source : sources)
      table_.values()[static_cast<std::size_t>(source)] = page++;
  }

  [[nodiscard]] const sd::HostTensor<std::int32_t>& table() const noexcept { return table_; }

  /// (pages, G, page size, D).
  [[nodiscard]] sd::AnyView copy_of(const sd::AnyView& cache) const {
    sd::Graph g;
    const sd::Symbol in_order =
        g.constant(cache)
            .reshaped({table_.shape()[0], pool_[1], table_.shape()[1], pool_[2] * pool_[3]})
            .permuted({0, 2, 1, 3})
            .reshaped({pool_[0], pool_.with(0, 1).element_count()});
    g.output(g.apply(sd::embedding(cache.type()), g.constant(sources_), in_order));
    return g.build(gpu_)().view().as(pool_);
  }

 private:
  const sd::Context& gpu_;
  sd::Shape pool_;
  sd::HostTensor<std::int32_t> table_, sources_;
};

}  // namespace bench
