// The library's own declarations of Windows, against those of <windows.h>.

#include "safednn/detail/platform/windows/api.hpp"

#include <cstddef>
#include <string>
#include <type_traits>

#include "support/catch.hpp"

// clang-format off
#include <windows.h>
#include <psapi.h>
#include <sddl.h>
// clang-format on

namespace api_test {

namespace win = safednn::detail::windows;

/// Whether the two are passed alike, and what they point to is as large.
template <class Ours, class Theirs>
constexpr bool is_like() {
  if constexpr (std::is_void_v<Ours> || std::is_void_v<Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return is_like<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> && sizeof(Ours) == sizeof(Theirs);
  }
}

template <class Result, class... Ours, class TheirResult, class... Theirs>
void check_function(const win::Function<Result(Ours...)>& ours, TheirResult (*)(Theirs...),
                    const std::string& name) {
  static_assert(is_like<Result, TheirResult>() && (is_like<Ours, Theirs>() && ...));
  CHECK(ours.name() == name);
  CHECK(ours.address() != nullptr);
}

#define SAME(ours, theirs) \
  check_function(win::ours, static_cast<decltype(&theirs)>(nullptr), #theirs)

TEST_CASE("each function of Windows is found, and is declared as the SDK does", "[windows]") {
  SAME(create_file, CreateFileW);
  SAME(close_handle, CloseHandle);
  SAME(read_file, ReadFile);
  SAME(write_file, WriteFile);
  SAME(flush_file_buffers, FlushFileBuffers);
  SAME(set_file_pointer_ex, SetFilePointerEx);
  SAME(get_file_type, GetFileType);
  SAME(get_file_information_by_handle, GetFileInformationByHandle);
  SAME(set_file_information_by_handle, SetFileInformationByHandle);
  SAME(lock_file_ex, LockFileEx);
  SAME(unlock_file_ex, UnlockFileEx);
  SAME(get_file_attributes, GetFileAttributesW);
  SAME(create_directory, CreateDirectoryW);
  SAME(get_full_path_name, GetFullPathNameW);
  SAME(get_final_path_name_by_handle, GetFinalPathNameByHandleW);
  SAME(search_path, SearchPathW);
  SAME(get_environment_variable, GetEnvironmentVariableW);
  SAME(multi_byte_to_wide_char, MultiByteToWideChar);
  SAME(format_message, FormatMessageW);
  SAME(local_free, LocalFree);
  SAME(set_last_error, SetLastError);
  SAME(sleep, Sleep);
  SAME(get_current_process, GetCurrentProcess);
  SAME(get_current_process_id, GetCurrentProcessId);
  SAME(enum_process_modules, K32EnumProcessModules);
  SAME(get_module_file_name, GetModuleFileNameW);
  SAME(get_token_information, GetTokenInformation);
  SAME(get_kernel_object_security, GetKernelObjectSecurity);
  SAME(get_security_descriptor_owner, GetSecurityDescriptorOwner);
  SAME(get_security_descriptor_dacl, GetSecurityDescriptorDacl);
  SAME(get_ace, GetAce);
  SAME(convert_sid_to_string, ConvertSidToStringSidA);
  SAME(convert_string_to_security_descriptor, ConvertStringSecurityDescriptorToSecurityDescriptorA);
  CHECK(win::dll_shutdown_in_progress() == 0);  // The SDK does not declare it.
}

#undef SAME

static_assert(win::file_write_data == FILE_WRITE_DATA);
static_assert(win::file_append_data == FILE_APPEND_DATA);
static_assert(win::file_delete_child == FILE_DELETE_CHILD);
static_assert(win::file_read_attributes == FILE_READ_ATTRIBUTES);
static_assert(win::delete_ == DELETE);
static_assert(win::read_control == READ_CONTROL);
static_assert(win::write_dac == WRITE_DAC);
static_assert(win::write_owner == WRITE_OWNER);
static_assert(win::generic_all == GENERIC_ALL);
static_assert(win::generic_write == GENERIC_WRITE);
static_assert(win::generic_read == GENERIC_READ);
static_assert(win::file_share_read == FILE_SHARE_READ);
static_assert(win::file_share_write == FILE_SHARE_WRITE);
static_assert(win::file_share_delete == FILE_SHARE_DELETE);
static_assert(win::create_new == CREATE_NEW);
static_assert(win::open_existing == OPEN_EXISTING);
static_assert(win::open_always == OPEN_ALWAYS);
static_assert(win::file_attribute_directory == FILE_ATTRIBUTE_DIRECTORY);
static_assert(win::invalid_file_attributes == INVALID_FILE_ATTRIBUTES);
static_assert(win::file_flag_open_reparse_point == FILE_FLAG_OPEN_REPARSE_POINT);
static_assert(win::file_flag_backup_semantics == FILE_FLAG_BACKUP_SEMANTICS);
static_assert(win::file_type_disk == FILE_TYPE_DISK);
static_assert(win::file_current == FILE_CURRENT);
static_assert(win::lockfile_exclusive_lock == LOCKFILE_EXCLUSIVE_LOCK);
static_assert(win::file_rename_flag_replace_if_exists == FILE_RENAME_FLAG_REPLACE_IF_EXISTS);
static_assert(win::file_rename_flag_posix_semantics == FILE_RENAME_FLAG_POSIX_SEMANTICS);
static_assert(win::file_rename_info == FileRenameInfo);
static_assert(win::file_rename_info_ex == FileIdExtdDirectoryRestartInfo + 2);  // MinGW hides it.
static_assert(win::file_disposition_info == FileDispositionInfo);
static_assert(win::load_library_search_dll_load_dir == LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
static_assert(win::load_library_search_system32 == LOAD_LIBRARY_SEARCH_SYSTEM32);
static_assert(win::load_library_search_default_dirs == LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
static_assert(win::format_message_ignore_inserts == FORMAT_MESSAGE_IGNORE_INSERTS);
static_assert(win::format_message_from_system == FORMAT_MESSAGE_FROM_SYSTEM);
static_assert(win::cp_utf8 == CP_UTF8);
static_assert(win::owner_security_information == OWNER_SECURITY_INFORMATION);
static_assert(win::dacl_security_information == DACL_SECURITY_INFORMATION);
static_assert(win::sddl_revision_1 == SDDL_REVISION_1);
static_assert(win::token_user == TokenUser);
static_assert(win::access_allowed_ace_type == ACCESS_ALLOWED_ACE_TYPE);
static_assert(win::access_denied_ace_type == ACCESS_DENIED_ACE_TYPE);
static_assert(win::access_allowed_callback_ace_type == ACCESS_ALLOWED_CALLBACK_ACE_TYPE);
static_assert(win::access_denied_callback_ace_type == ACCESS_DENIED_CALLBACK_ACE_TYPE);
static_assert(win::inherit_only_ace == INHERIT_ONLY_ACE);
static_assert(win::error_invalid_function == ERROR_INVALID_FUNCTION);
static_assert(win::error_file_not_found == ERROR_FILE_NOT_FOUND);
static_assert(win::error_path_not_found == ERROR_PATH_NOT_FOUND);
static_assert(win::error_access_denied == ERROR_ACCESS_DENIED);
static_assert(win::error_sharing_violation == ERROR_SHARING_VIOLATION);
static_assert(win::error_handle_eof == ERROR_HANDLE_EOF);
static_assert(win::error_handle_disk_full == ERROR_HANDLE_DISK_FULL);
static_assert(win::error_not_supported == ERROR_NOT_SUPPORTED);
static_assert(win::error_file_exists == ERROR_FILE_EXISTS);
static_assert(win::error_invalid_parameter == ERROR_INVALID_PARAMETER);
static_assert(win::error_broken_pipe == ERROR_BROKEN_PIPE);
static_assert(win::error_disk_full == ERROR_DISK_FULL);
static_assert(win::error_call_not_implemented == ERROR_CALL_NOT_IMPLEMENTED);
static_assert(win::error_insufficient_buffer == ERROR_INSUFFICIENT_BUFFER);
static_assert(win::error_mod_not_found == ERROR_MOD_NOT_FOUND);
static_assert(win::error_already_exists == ERROR_ALREADY_EXISTS);

static_assert(offsetof(win::Overlapped, offset) == offsetof(OVERLAPPED, Offset));
static_assert(offsetof(win::SecurityAttributes, descriptor) ==
              offsetof(SECURITY_ATTRIBUTES, lpSecurityDescriptor));
static_assert(offsetof(win::ByHandleFileInformation, size_high) ==
              offsetof(BY_HANDLE_FILE_INFORMATION, nFileSizeHigh));
static_assert(offsetof(win::ByHandleFileInformation, index_high) ==
              offsetof(BY_HANDLE_FILE_INFORMATION, nFileIndexHigh));
static_assert(offsetof(win::FileRenameInfo, name_bytes) ==
              offsetof(FILE_RENAME_INFO, FileNameLength));
static_assert(offsetof(win::FileRenameInfo, name) == offsetof(FILE_RENAME_INFO, FileName));
static_assert(offsetof(win::AccessAllowedAce, mask) == offsetof(ACCESS_ALLOWED_ACE, Mask));
static_assert(offsetof(win::AccessAllowedAce, sid_start) == offsetof(ACCESS_ALLOWED_ACE, SidStart));

}  // namespace api_test
