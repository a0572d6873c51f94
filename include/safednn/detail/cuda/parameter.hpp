#pragma once

#include <cstddef>
#include <cstdint>

#include "safednn/core/data_type.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/detail/cuda/contents.hpp"

namespace safednn::detail {

enum class Access : std::uint8_t { read, write, accumulate };

/// What a call expects of one operand.
struct Parameter {
  const char* name;
  Access access;
  DataType type;
  Layout layout;
  std::size_t alignment;

  /// The builder's setter that declares this operand's layout, if it has one.
  const char* setter = nullptr;

  /// An input that may be the very same tensor as an output.
  bool may_be_output = false;

  /// Read by the host while the call is enqueued.
  bool on_host = false;

  /// An input of which lengths or indices choose what is read, so that not all need be written.
  bool read_in_part = false;

  [[nodiscard]] Use use() const noexcept {
    if (access == Access::read) return read_in_part ? Use::read_part : Use::read;
    return access == Access::write ? Use::write : Use::update;
  }
};

}  // namespace safednn::detail
