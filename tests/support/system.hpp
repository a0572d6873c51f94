#pragma once

// What tests ask of the operating system. support/posix/ and support/windows/ each implement it.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace test {

#ifdef _WIN32
inline constexpr bool on_windows = true;
#else
inline constexpr bool on_windows = false;
#endif

inline constexpr const char* null_device = on_windows ? "NUL" : "/dev/null";

[[nodiscard]] std::int64_t process_id() noexcept;

/// An empty `value` may remove the variable.
void set_environment(const char* name, const std::filesystem::path& value);

/// The bytes that `malloc` has handed out.
[[nodiscard]] double heap_bytes() noexcept;

/// Creates a folder for its owner alone. False if the name is taken.
[[nodiscard]] bool create_new_folder(const std::filesystem::path& path);

/// Whether nobody but its owner, and those who own the machine, has any right to it.
[[nodiscard]] bool is_private(const std::filesystem::path& path);

/// Makes `link` lead to the file `target`, or skips the test case where that cannot be done.
void require_symlink(const std::filesystem::path& target, const std::filesystem::path& link);

/// A pipe that holds a few `bytes` and then ends.
class Pipe {
 public:
  explicit Pipe(std::string_view bytes);
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

 private:
  struct Ends;
  std::unique_ptr<Ends> ends_;
  std::filesystem::path path_;
};

/// A hidden test case of this program, in a process of its own.
class Process {
 public:
  /// `settings`, such as "NAME=value", are added to its environment.
  explicit Process(const std::string& test_case, std::vector<std::string> settings = {});

  /// 0 if the test case passed and the process ended cleanly. Call it once.
  [[nodiscard]] int wait() const;

 private:
  std::intptr_t id_ = 0;
};

}  // namespace test
