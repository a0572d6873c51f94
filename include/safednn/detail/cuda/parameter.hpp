#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "safednn/core/data_type.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/detail/cuda/contents.hpp"

namespace safednn::detail {

enum class Access : std::uint8_t { read, write, accumulate };

inline Use use_of(Access access) noexcept {
  return access == Access::read ? Use::read : access == Access::write ? Use::write : Use::update;
}

/// What an operand is to its operation, by which a program can connect the operation's calls.
enum class Role : std::uint8_t {
  operand,  ///< Read. In a backward call, it is the forward call's operand or result of that name.
  result,
  saved,
  state,  ///< Updated in place.
  result_gradient,
  operand_gradient
};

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

  /// Set for lengths that the host reads while the call is enqueued: the most that one may be.
  std::optional<std::int64_t> longest_on_host{};

  /// An input of which lengths or indices choose what is read, so that not all need be written.
  bool read_in_part = false;

  Role role = access == Access::read    ? Role::operand
              : access == Access::write ? Role::result
                                        : Role::state;

  /// For a gradient: the name of the operand or the result that it is the gradient of.
  const char* of = nullptr;

  /// For a part of a `Saved` that is nothing but statistics: their type. The caller may then give
  /// a tensor of them.
  std::optional<DataType> statistics_type{};

  /// State that is never read, and of which positions choose what is written. So it may start
  /// unwritten. The host cannot know which part that is, and counts it all as written afterwards.
  bool written_in_part = false;

  /// Set for offsets, pages and positions, of which noise would leave nothing to do. The tuner
  /// gives them values that rise evenly from 0 to this.
  std::optional<std::int64_t> rises_to{};

  /// Of the fractions that plans are timed and compared on.
  double largest_noise = 0.25;

  /// The operation holds it, as it does weights or a generator, and its caller passes none.
  bool is_held = false;

  /// Owns `name` and `of`, if they are no literals.
  std::shared_ptr<const std::pair<std::string, std::string>> texts{};

  /// A copy with names that are made at run time.
  [[nodiscard]] Parameter renamed(std::string new_name, std::string new_of = "") const {
    Parameter copy = *this;
    copy.texts = std::make_shared<const std::pair<std::string, std::string>>(std::move(new_name),
                                                                             std::move(new_of));
    copy.name = copy.texts->first.c_str();
    copy.of = copy.texts->second.c_str();
    return copy;
  }

  [[nodiscard]] bool on_host() const noexcept { return longest_on_host.has_value(); }

  [[nodiscard]] Use use() const noexcept {
    if (access == Access::read && read_in_part) return Use::read_part;
    return written_in_part ? Use::write : use_of(access);
  }
};

}  // namespace safednn::detail
