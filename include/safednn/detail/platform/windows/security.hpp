#pragma once

// Security descriptors: who owns a file, and who may do what to it. An account is the text of its
// SID, such as "S-1-5-18".

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "safednn/core/message.hpp"
#include "safednn/detail/platform/windows/api.hpp"
#include "safednn/detail/platform/windows/errors.hpp"

namespace safednn::detail::windows {

inline constexpr const char* everyone = "S-1-1-0";

struct LocalFreer {
  void operator()(void* memory) const noexcept { local_free(memory); }
};

inline std::string account_of(const void* sid) {
  char* text = nullptr;
  require_system(convert_sid_to_string(sid, &text));
  return std::unique_ptr<char, LocalFreer>(text).get();
}

/// The account that this thread acts for.
inline std::string own_account() {
  const auto token = reinterpret_cast<Handle>(std::intptr_t{-6});  // The thread's effective one.
  std::array<const void*, 16> user{};  // The address of a SID, and room for the longest.
  Dword size = 0;
  require_system(get_token_information(token, token_user, user.data(), sizeof user, &size));
  return account_of(user.front());
}

class SecurityDescriptor {
 public:
  struct Grant {
    std::string account;
    Dword rights;
  };

  /// The `parts` of a `file` that was opened with `read_control`. It has none if they cannot be
  /// read, as on a file system without permissions.
  SecurityDescriptor(Handle file, Dword parts) {
    for (Dword size = 512;;) {
      bytes_.resize(size);
      if (get_kernel_object_security(file, parts, bytes_.data(), size, &size) != 0) return;
      if (GetLastError() != error_insufficient_buffer) break;
    }
    bytes_.clear();
  }

  /// From the Security Descriptor Definition Language.
  explicit SecurityDescriptor(const std::string& text) {
    void* made = nullptr;
    Dword size = 0;
    require_system(
        convert_string_to_security_descriptor(text.c_str(), sddl_revision_1, &made, &size));
    const std::unique_ptr<std::byte, LocalFreer> first(static_cast<std::byte*>(made));
    bytes_.assign(first.get(), first.get() + size);
  }

  /// For this user, the system and the administrators, whatever a folder hands down.
  [[nodiscard]] static SecurityDescriptor make_private() {
    const std::string user = own_account();
    return SecurityDescriptor(
        message("O:", user, "D:P(A;OICI;FA;;;", user, ")(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"));
  }

  /// Null if it has no parts.
  [[nodiscard]] const void* get() const noexcept {
    return bytes_.empty() ? nullptr : bytes_.data();
  }

  /// What has no owner is everyone's.
  [[nodiscard]] std::string owner() const {
    const void* sid = nullptr;
    Bool defaulted = 0;
    if (get() != nullptr) require_system(get_security_descriptor_owner(get(), &sid, &defaulted));
    return sid != nullptr ? account_of(sid) : everyone;
  }

  /// No fewer rights than its access control list gives: denials and conditions are left out.
  [[nodiscard]] std::vector<Grant> grants() const {
    const void* list = nullptr;
    Bool present = 0, defaulted = 0;
    if (get() != nullptr)
      require_system(get_security_descriptor_dacl(get(), &present, &list, &defaulted));
    if (present == 0 || list == nullptr) return {{everyone, generic_all}};

    std::vector<Grant> all;
    const AccessAllowedAce* entry = nullptr;
    for (Dword i = 0; get_ace(list, i, &entry) != 0; ++i) {
      if ((entry->flags & inherit_only_ace) != 0 || entry->type == access_denied_ace_type ||
          entry->type == access_denied_callback_ace_type)
        continue;
      const bool is_known =
          entry->type == access_allowed_ace_type || entry->type == access_allowed_callback_ace_type;
      all.push_back({is_known ? account_of(&entry->sid_start) : everyone, entry->mask});
    }
    return all;
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace safednn::detail::windows
