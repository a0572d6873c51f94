#include "support/system.hpp"

#include <algorithm>
#include <atomic>
#include <safednn/detail/platform/windows/other_writers.hpp>
#include <safednn/detail/platform/windows/paths.hpp>
#include <system_error>
#include <thread>

#include "support/catch.hpp"

// Last, for its macros.
#include <windows.h>

namespace test {

namespace win = safednn::detail::windows;

std::int64_t process_id() noexcept { return GetCurrentProcessId(); }

void set_environment(const char* name, const std::filesystem::path& value) {
  _wputenv_s(std::filesystem::path(name).c_str(), value.c_str());
}

double heap_bytes() noexcept {
  double bytes = 0;
  for (_HEAPINFO block{}; _heapwalk(&block) == _HEAPOK;) {
    if (block._useflag == _USEDENTRY) bytes += static_cast<double>(block._size);
  }
  return bytes;
}

bool create_new_folder(const std::filesystem::path& path) {
  return std::filesystem::create_directory(path);  // In the user's own folder for such.
}

bool is_private(const std::filesystem::path& path) {
  const win::OwnedHandle file = win::try_inspect(win::full_path(path), READ_CONTROL);
  const auto grants = win::SecurityDescriptor(file.get(), DACL_SECURITY_INFORMATION).grants();
  return std::all_of(grants.begin(), grants.end(), [](const auto& grant) {
    return win::is_trusted(grant.account, win::own_account());
  });
}

void require_symlink(const std::filesystem::path& target, const std::filesystem::path& link) {
  CreateSymbolicLinkW(link.c_str(), target.c_str(), SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE);
  if (GetFileAttributesW(link.c_str()) == INVALID_FILE_ATTRIBUTES)
    SKIP("Wine makes no symbolic links, and Windows only in developer mode");
}

/// A named pipe has no reader until it is opened, so a thread waits for that.
struct Pipe::Ends {
  std::thread writer;
};

Pipe::Pipe(std::string_view bytes) : ends_(std::make_unique<Ends>()) {
  static std::atomic<int> count = 0;
  path_ = safednn::detail::message(R"(\\.\pipe\safednn-)", process_id(), '-', ++count);
  const auto size = static_cast<DWORD>(bytes.size());
  const HANDLE pipe = CreateNamedPipeW(path_.c_str(), PIPE_ACCESS_OUTBOUND, PIPE_TYPE_BYTE, 1,
                                       size + 1, 0, 0, nullptr);
  REQUIRE(pipe != INVALID_HANDLE_VALUE);
  ends_->writer = std::thread([pipe, size, text = std::string(bytes)] {
    ConnectNamedPipe(pipe, nullptr);
    DWORD written = 0;
    WriteFile(pipe, text.data(), size, &written, nullptr);
    CloseHandle(pipe);
  });
}

Pipe::~Pipe() {
  const win::OwnedHandle in_case_nobody_read = win::try_open(path_.native(), GENERIC_READ);
  ends_->writer.join();
}

Process::Process(const std::string& test_case, std::vector<std::string> settings) {
  std::wstring environment;
  for (const std::string& setting : settings)
    environment += safednn::detail::path_from_utf8(setting).native() + L'\0';
  wchar_t* const inherited = GetEnvironmentStringsW();
  for (const wchar_t* entry = inherited; *entry != L'\0'; entry += wcslen(entry) + 1)
    environment += std::wstring(entry) + L'\0';
  FreeEnvironmentStringsW(inherited);

  const std::wstring program = win::text_from(
      [](wchar_t* text, DWORD size) { return GetModuleFileNameW(nullptr, text, size); });
  std::wstring command = L"tests \"" + std::filesystem::path(test_case).native() + L'"';
  STARTUPINFOW start{};
  start.cb = sizeof start;
  PROCESS_INFORMATION child{};
  REQUIRE(CreateProcessW(program.c_str(), command.data(), nullptr, nullptr, FALSE,
                         CREATE_UNICODE_ENVIRONMENT, environment.data(), nullptr, &start, &child));
  CloseHandle(child.hThread);
  id_ = reinterpret_cast<std::intptr_t>(child.hProcess);
}

int Process::wait() const {
  const win::OwnedHandle child(reinterpret_cast<HANDLE>(id_));
  DWORD status = 1;
  WaitForSingleObject(child.get(), INFINITE);
  REQUIRE(GetExitCodeProcess(child.get(), &status));
  return static_cast<int>(status);
}

}  // namespace test
