#include "support/system.hpp"

#include <malloc.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/catch.hpp"

namespace test {

std::int64_t process_id() noexcept { return ::getpid(); }

void set_environment(const char* name, const std::filesystem::path& value) {
  ::setenv(name, value.c_str(), 1);
}

double heap_bytes() noexcept {
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

bool create_new_folder(const std::filesystem::path& path) {
  if (::mkdir(path.c_str(), S_IRWXU) == 0) return true;
  if (errno != EEXIST) throw std::system_error(errno, std::generic_category(), path);
  return false;
}

bool is_private(const std::filesystem::path& path) {
  const std::filesystem::file_status status = std::filesystem::status(path);
  return status.permissions() == std::filesystem::perms{is_directory(status) ? 0700U : 0600U};
}

void require_symlink(const std::filesystem::path& target, const std::filesystem::path& link) {
  std::filesystem::create_symlink(target, link);
}

struct Pipe::Ends : std::array<int, 2> {};

Pipe::Pipe(std::string_view bytes) : ends_(std::make_unique<Ends>()) {
  REQUIRE(::pipe(ends_->data()) == 0);
  REQUIRE(::write(ends_->back(), bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()));
  ::close(ends_->back());
  path_ = "/dev/fd/" + std::to_string(ends_->front());
}

Pipe::~Pipe() { ::close(ends_->front()); }

Process::Process(const std::string& test_case, std::vector<std::string> settings) {
  std::string program = std::filesystem::read_symlink("/proc/self/exe"), name = test_case;
  std::vector<char*> arguments{program.data(), name.data(), nullptr}, environment;
  environment.reserve(settings.size());
  for (std::string& setting : settings) environment.push_back(setting.data());
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.push_back(nullptr);
  pid_t child = 0;
  REQUIRE(::posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(),
                        environment.data()) == 0);
  id_ = child;
}

int Process::wait() const {
  int status = 0;
  REQUIRE(::waitpid(static_cast<pid_t>(id_), &status, 0) == id_);
  return status;
}

}  // namespace test
