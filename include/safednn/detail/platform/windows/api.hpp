#pragma once

// The part of Windows that the library uses. <windows.h> would give every user thousands of
// macros, and decide on NOMINMAX and WIN32_LEAN_AND_MEAN for them. So four functions are declared
// as it declares them, and the others are looked up by name, with types of the same layout.
// tests/detail/platform/windows/api_test.cpp compares all of this with the real headers.

#include <array>
#include <atomic>
#include <cstdint>
#include <gsl/assert>

#include "safednn/core/config.hpp"

static_assert(sizeof(void*) == 8, "safednn: CUDA needs 64-bit Windows.");

struct HINSTANCE__;

namespace safednn::detail::windows {

using Bool = int;
using Dword = unsigned long;
using Handle = void*;
using Module = ::HINSTANCE__*;
using Procedure = long long (*)();
using Text = const wchar_t*;

extern "C" {
SAFEDNN_IMPORTED Dword GetLastError();
SAFEDNN_IMPORTED Module GetModuleHandleW(Text name);
SAFEDNN_IMPORTED Procedure GetProcAddress(Module module, const char* name);
SAFEDNN_IMPORTED Module LoadLibraryExW(Text name, Handle reserved, Dword flags);
}

// Each constant has the SDK's name, in lower case.

// Rights.
inline constexpr Dword file_write_data = 0x2, file_append_data = 0x4, file_delete_child = 0x40,
                       file_read_attributes = 0x80, delete_ = 0x1'0000, read_control = 0x2'0000,
                       write_dac = 0x4'0000, write_owner = 0x8'0000, generic_all = 0x1000'0000,
                       generic_write = 0x4000'0000, generic_read = 0x8000'0000;

// Files.
inline constexpr Dword file_share_read = 1, file_share_write = 2, file_share_delete = 4;
inline constexpr Dword create_new = 1, open_existing = 3, open_always = 4;
inline constexpr Dword file_attribute_directory = 0x10, invalid_file_attributes = 0xffff'ffff;
inline constexpr Dword file_flag_open_reparse_point = 0x20'0000,
                       file_flag_backup_semantics = 0x200'0000;
inline constexpr Dword file_type_disk = 1, file_current = 1, lockfile_exclusive_lock = 2;
inline constexpr Dword file_rename_flag_replace_if_exists = 1, file_rename_flag_posix_semantics = 2;
inline constexpr int file_rename_info = 3, file_disposition_info = 4, file_rename_info_ex = 22;

// Libraries, text and security.
inline constexpr Dword load_library_search_dll_load_dir = 0x100,
                       load_library_search_system32 = 0x800,
                       load_library_search_default_dirs = 0x1000;
inline constexpr Dword format_message_ignore_inserts = 0x200, format_message_from_system = 0x1000;
inline constexpr unsigned cp_utf8 = 65001;
inline constexpr Dword owner_security_information = 1, dacl_security_information = 4;
inline constexpr Dword sddl_revision_1 = 1;
inline constexpr int token_user = 1;
inline constexpr std::uint8_t access_allowed_ace_type = 0, access_denied_ace_type = 1,
                              access_allowed_callback_ace_type = 9,
                              access_denied_callback_ace_type = 10, inherit_only_ace = 8;

// Errors.
inline constexpr Dword error_invalid_function = 1, error_file_not_found = 2,
                       error_path_not_found = 3, error_access_denied = 5,
                       error_sharing_violation = 32, error_handle_eof = 38,
                       error_handle_disk_full = 39, error_not_supported = 50,
                       error_file_exists = 80, error_invalid_parameter = 87,
                       error_broken_pipe = 109, error_disk_full = 112,
                       error_call_not_implemented = 120, error_insufficient_buffer = 122,
                       error_mod_not_found = 126, error_already_exists = 183;

struct Overlapped {
  std::uint64_t internal = 0, internal_high = 0;
  std::uint64_t offset = 0;
  Handle event = nullptr;
};

struct SecurityAttributes {
  Dword length = sizeof(SecurityAttributes);
  const void* descriptor = nullptr;
  Bool inherit_handle = 0;
};

struct ByHandleFileInformation {
  Dword attributes;
  std::array<Dword, 6> times;
  Dword volume, size_high, size_low, links, index_high, index_low;
};

struct FileRenameInfo {
  Dword flags;
  Handle root;
  Dword name_bytes;
  wchar_t name;  ///< The first letter. The others follow.
};

/// Entries of the kinds "allowed" and "denied", with or without a condition, start alike.
struct AccessAllowedAce {
  std::uint8_t type, flags;
  std::uint16_t size;
  Dword mask;
  Dword sid_start;
};

template <class Signature>
class Function;

/// A function that every Windows since 8 has in one of its own libraries.
template <class Result, class... Parameters>
class Function<Result(Parameters...)> {
 public:
  constexpr Function(Text library, const char* name) noexcept : library_(library), name_(name) {}

  Result operator()(Parameters... arguments) const noexcept {
    return reinterpret_cast<Result (*)(Parameters...)>(address())(arguments...);
  }

  [[nodiscard]] const char* name() const noexcept { return name_; }

  [[nodiscard]] void* address() const noexcept {
    if (address_ == nullptr) {
      Module module = GetModuleHandleW(library_);
      if (module == nullptr) module = LoadLibraryExW(library_, {}, load_library_search_system32);
      address_ = reinterpret_cast<void*>(GetProcAddress(module, name_));
      Ensures(address_ != nullptr);
    }
    return address_;
  }

 private:
  Text library_;
  const char* name_;
  mutable std::atomic<void*> address_{nullptr};
};

inline constexpr Text kernel32 = L"kernel32.dll", advapi32 = L"advapi32.dll", ntdll = L"ntdll.dll";

// clang-format off
inline const Function<Handle(Text, Dword, Dword, const SecurityAttributes*, Dword, Dword, Handle)>
    create_file{kernel32, "CreateFileW"};
inline const Function<Bool(Handle)> close_handle{kernel32, "CloseHandle"};
inline const Function<Bool(Handle, void*, Dword, Dword*, Overlapped*)>
    read_file{kernel32, "ReadFile"};
inline const Function<Bool(Handle, const void*, Dword, Dword*, Overlapped*)>
    write_file{kernel32, "WriteFile"};
inline const Function<Bool(Handle)> flush_file_buffers{kernel32, "FlushFileBuffers"};
inline const Function<Bool(Handle, std::int64_t, std::int64_t*, Dword)>
    set_file_pointer_ex{kernel32, "SetFilePointerEx"};
inline const Function<Dword(Handle)> get_file_type{kernel32, "GetFileType"};
inline const Function<Bool(Handle, ByHandleFileInformation*)>
    get_file_information_by_handle{kernel32, "GetFileInformationByHandle"};
inline const Function<Bool(Handle, int, const void*, Dword)>
    set_file_information_by_handle{kernel32, "SetFileInformationByHandle"};
inline const Function<Bool(Handle, Dword, Dword, Dword, Dword, Overlapped*)>
    lock_file_ex{kernel32, "LockFileEx"};
inline const Function<Bool(Handle, Dword, Dword, Dword, Overlapped*)>
    unlock_file_ex{kernel32, "UnlockFileEx"};

inline const Function<Dword(Text)> get_file_attributes{kernel32, "GetFileAttributesW"};
inline const Function<Bool(Text, const SecurityAttributes*)>
    create_directory{kernel32, "CreateDirectoryW"};
inline const Function<Dword(Text, Dword, wchar_t*, wchar_t**)>
    get_full_path_name{kernel32, "GetFullPathNameW"};
inline const Function<Dword(Handle, wchar_t*, Dword, Dword)>
    get_final_path_name_by_handle{kernel32, "GetFinalPathNameByHandleW"};
inline const Function<Dword(Text, Text, Text, Dword, wchar_t*, wchar_t**)>
    search_path{kernel32, "SearchPathW"};

inline const Function<Dword(Text, wchar_t*, Dword)>
    get_environment_variable{kernel32, "GetEnvironmentVariableW"};
inline const Function<int(unsigned, Dword, const char*, int, wchar_t*, int)>
    multi_byte_to_wide_char{kernel32, "MultiByteToWideChar"};
inline const Function<Dword(Dword, const void*, Dword, Dword, wchar_t*, Dword, void*)>
    format_message{kernel32, "FormatMessageW"};
inline const Function<void*(void*)> local_free{kernel32, "LocalFree"};
inline const Function<void(Dword)> set_last_error{kernel32, "SetLastError"};
inline const Function<void(Dword)> sleep{kernel32, "Sleep"};

inline const Function<Handle()> get_current_process{kernel32, "GetCurrentProcess"};
inline const Function<Dword()> get_current_process_id{kernel32, "GetCurrentProcessId"};
inline const Function<Bool(Handle, Module*, Dword, Dword*)>
    enum_process_modules{kernel32, "K32EnumProcessModules"};
inline const Function<Dword(Module, wchar_t*, Dword)>
    get_module_file_name{kernel32, "GetModuleFileNameW"};
inline const Function<std::uint8_t()> dll_shutdown_in_progress{ntdll, "RtlDllShutdownInProgress"};

inline const Function<Bool(Handle, int, void*, Dword, Dword*)>
    get_token_information{advapi32, "GetTokenInformation"};
inline const Function<Bool(Handle, Dword, void*, Dword, Dword*)>
    get_kernel_object_security{advapi32, "GetKernelObjectSecurity"};
inline const Function<Bool(const void*, const void**, Bool*)>
    get_security_descriptor_owner{advapi32, "GetSecurityDescriptorOwner"};
inline const Function<Bool(const void*, Bool*, const void**, Bool*)>
    get_security_descriptor_dacl{advapi32, "GetSecurityDescriptorDacl"};
inline const Function<Bool(const void*, Dword, const AccessAllowedAce**)>
    get_ace{advapi32, "GetAce"};
inline const Function<Bool(const void*, char**)>
    convert_sid_to_string{advapi32, "ConvertSidToStringSidA"};
inline const Function<Bool(const char*, Dword, void**, Dword*)>
    convert_string_to_security_descriptor{advapi32, "ConvertStringSecurityDescriptorToSecurityDescriptorA"};
// clang-format on

}  // namespace safednn::detail::windows
