#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "safednn/graph/graph.hpp"
#include "safednn/training/bucket.hpp"

namespace safednn::detail {

/// What a trainer's builder has been told.
struct TrainerArguments {
  using Decays = std::function<bool(const std::string& name, const Shape& shape)>;

  Graph graph;
  Symbol loss;
  std::shared_ptr<const Definition> optimizer;
  Decays decays{};
  BucketReducer reduce{};
  std::int64_t bucket_bytes = 0;
};

}  // namespace safednn::detail
