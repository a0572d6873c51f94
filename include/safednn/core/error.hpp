#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "safednn/core/message.hpp"

namespace safednn {

/// The base of everything that the library throws. `CudaError` and `CudnnError` are declared
/// beside the calls that they report on.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's mistake. The message names the operand, both values and the fix.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A valid request that is impossible on this GPU, with these libraries or under this policy.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// There is no usable GPU, or no driver for it.
class NoDevice : public Error {
 public:
  using Error::Error;
};

/// Device memory ran out. The context stays usable.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A file could not be read or written. The message names the file and the cause.
class FileError : public Error {
 public:
  using Error::Error;
};

/// Where a call was written. As a default argument, `current()` gives the caller's position.
struct SourceLocation {
  const char* file;
  int line;

  [[nodiscard]] static constexpr SourceLocation current(const char* file = SAFEDNN_CALLER_FILE,
                                                        int line = SAFEDNN_CALLER_LINE) noexcept {
    return {file, line};
  }
};

namespace detail {

template <class Exception, class Describe>
[[noreturn, SAFEDNN_COLD, SAFEDNN_NOINLINE]] void fail(Describe describe) {
  throw Exception(describe());
}

/// Throws `Exception(describe())` unless `condition` holds. The text is built only on failure.
template <class Exception = InvalidArgument, class Describe>
void require(bool condition, const Describe& describe) {
  if (!condition) fail<Exception>(describe);
}

[[noreturn, SAFEDNN_COLD]] inline void refuse_moved_from(const char* owner) {
  throw InvalidArgument(
      message("this ", owner, " was moved from. Use the object that it was moved to."));
}

/// Returns `pointer`, which is null only inside an `owner` that was moved from.
template <class Pointer>
const Pointer& alive(const Pointer& pointer, const char* owner) {
  if (!pointer) refuse_moved_from(owner);
  return pointer;
}

/// Replaces the text of `error`, and keeps its type and its status.
inline void reword(Error& error, const std::string& text) {
  static_cast<std::runtime_error&>(error) = std::runtime_error(text);
}

/// Runs `action`. An `Error` leaves as "call: text".
template <class Action>
auto with_error_prefix(const char* call, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    reword(error, message(call, ": ", error.what()));
    throw;
  }
}

/// Runs `action`. An `Error` leaves as "operation: text (file:line)".
template <class Action>
auto with_error_location(std::string_view operation, SourceLocation where, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    const std::string_view path = where.file;
    const std::string_view file = path.substr(path.find_last_of("/\\") + 1);
    reword(error, message(operation, ": ", error.what(), " (", file, ':', where.line, ')'));
    throw;
  }
}

}  // namespace detail
}  // namespace safednn
