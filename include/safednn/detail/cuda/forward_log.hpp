#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <iterator>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/cuda/parameter.hpp"
#include "safednn/detail/cuda/storage.hpp"

namespace safednn::detail {

/// A call that has a `Saved`, whose first part is its operand number `saved`.
struct SavingCall {
  gsl::span<const Parameter> parameters;
  gsl::span<const AnyView* const> views;
  std::size_t saved;
  std::optional<std::uint64_t> recording;  ///< The id of the capture that it is part of.
  bool is_adopted = false;

  [[nodiscard]] bool is_forward() const { return parameters[saved].access == Access::write; }
  [[nodiscard]] const void* address(std::size_t i) const {
    return parameters[i].on_host() ? nullptr : ViewAccess::address(*views[i]);
  }
};

/// The tensors of an operation's latest forward calls with a `Saved`, to check backward's against.
/// Backward may get copies or recomputed values, so a tensor is refused only if it is known to be
/// another forward call's, or to have been changed in place since its own.
class ForwardLog {
 public:
  void add(const SavingCall& call) {
    sightings_.clear();
    for (std::size_t i = 0; i < call.views.size(); ++i) sightings_.push_back(sight(call, i));
    const auto before = latest(call);
    const bool is_again = before != passes_.rend() && has_same_tensors(*before, call);
    const bool cuts_short = before != passes_.rend() && !is_again && !before->gradient;
    const auto reused = is_again                        ? std::prev(before.base())
                        : passes_.size() == most_passes ? passes_.begin()
                                                        : passes_.emplace(passes_.end());
    std::rotate(reused, std::next(reused), passes_.end());
    Pass& pass = passes_.back();
    pass.saved = call.saved;
    if (call.recording || !is_again) pass.recording = call.recording;
    pass.gradient.reset();
    pass.cut_another_short = cuts_short;
    pass.operands.swap(sightings_);
  }

  /// Throws `InvalidArgument` unless `call` may be the backward call of its `Saved`.
  void check(const SavingCall& call) {
    if (call.is_adopted) require_parts_in_order(call);
    const auto own = latest(call);
    if (own == passes_.rend() || may_follow_a_replay(call)) return;
    // The caller may have put back what some earlier call saved.
    if (call.is_adopted && !own->operands[own->saved].lasted_until(sight(call, call.saved))) return;
    bool shares_tensors = false;
    for (std::size_t i = 0; i < call.views.size(); ++i) {
      if (i == call.saved || call.parameters[i].access != Access::read) continue;
      const std::string_view name = call.parameters[i].name;
      for (std::size_t place = 0; place < own->operands.size(); ++place) {
        if (name != own->operands[place].name) continue;
        check_one(*own, place, sight(call, i));
        shares_tensors = true;
      }
    }
    // A dropout has only the order of its calls to tell by.
    require(shares_tensors || !own->cut_another_short ||
                own->gradient.value_or(call.address(0)) == call.address(0),
            [] {
              return "two forward calls have filled this Saved, and it holds only the second's, "
                     "whose backward call is done. Make a Saved for each layer.";
            });
    own->gradient = call.address(0);
  }

 private:
  struct Sighting {
    const char* name;
    Access access;
    const void* address;
    std::weak_ptr<Storage> storage;
    std::optional<Version> version;  ///< None for the caller's memory.
    std::uint64_t host_values;       ///< Their hash, for an operand on the host.

    /// Whether nothing has overwritten the tensor between this and `later`.
    [[nodiscard]] bool lasted_until(const Sighting& later) const {
      return version && later.version && !storage.expired() &&
             version->overwrite == later.version->overwrite;
    }
    [[nodiscard]] bool is_unchanged_at(const Sighting& later) const {
      return lasted_until(later) && version->updates == later.version->updates;
    }
  };

  struct Pass {
    std::size_t saved = 0;  ///< Its place among the operands.
    std::vector<Sighting> operands;
    std::optional<std::uint64_t> recording;
    std::optional<const void*> gradient;  ///< The first operand of its backward call, once done.
    bool cut_another_short = false;       ///< It refilled a `Saved` that had had no backward call.
  };

  static constexpr std::size_t most_passes = 128;

  static Sighting sight(const SavingCall& call, std::size_t i) {
    const AnyView& view = *call.views[i];
    const auto& storage = ViewAccess::storage(view);
    Sighting result{call.parameters[i].name,
                    call.parameters[i].access,
                    call.address(i),
                    storage,
                    std::nullopt,
                    0};
    if (call.parameters[i].on_host())
      result.host_values = Hash().add(view.data(), span_bytes(view)).value();
    if (storage && !view.shape().empty())
      result.version = storage->contents().version(ViewAccess::place(view).hull());
    return result;
  }

  static bool has_same_tensors(const Pass& pass, const SavingCall& call) {
    for (std::size_t i = 0; i < call.views.size(); ++i) {
      if (pass.operands[i].address != call.address(i)) return false;
    }
    return true;
  }

  /// One that has only inherited the address of a `Saved` is another.
  static bool has_same_saved(const Pass& pass, const SavingCall& call) {
    const auto& storage = ViewAccess::storage(*call.views[call.saved]);
    const Sighting& saved = pass.operands[pass.saved];
    return saved.address == call.address(call.saved) && !saved.storage.owner_before(storage) &&
           !storage.owner_before(saved.storage);
  }

  /// The last to fill the call's `Saved`.
  std::vector<Pass>::reverse_iterator latest(const SavingCall& call) {
    return std::find_if(passes_.rbegin(), passes_.rend(),
                        [&](const Pass& pass) { return has_same_saved(pass, call); });
  }

  void require_parts_in_order(const SavingCall& call) const {
    const std::size_t second = call.saved + 1;
    if (second == call.views.size() || call.parameters[second].role != Role::saved) return;
    const Sighting given = sight(call, second);
    for (const Pass& pass : passes_) {
      const Sighting& first = pass.operands[pass.saved];
      require(first.address != given.address || !first.is_unchanged_at(given), [&] {
        return message("the tensor for ", given.name, " holds ", first.name,
                       ". Give adopt_saved() the two in the order that the Saved had them.");
      });
    }
  }

  /// A graph's replay fills a `Saved` without passing through here.
  [[nodiscard]] bool may_follow_a_replay(const SavingCall& call) const {
    return std::any_of(passes_.begin(), passes_.end(), [&](const Pass& pass) {
      return pass.recording && pass.recording != call.recording && has_same_saved(pass, call);
    });
  }

  /// Whether `later` computed the same again, from tensors that had not changed.
  static bool repeats(const Pass& earlier, const Pass& later) {
    return std::equal(earlier.operands.begin(), earlier.operands.end(), later.operands.begin(),
                      [](const Sighting& a, const Sighting& b) {
                        return a.access == Access::write ||
                               (a.address == b.address && a.host_values == b.host_values &&
                                (!a.version || a.is_unchanged_at(b)));
                      });
  }

  void check_one(const Pass& own, std::size_t place, const Sighting& given) const {
    const Sighting& then = own.operands[place];
    require(then.host_values == given.host_values, [&] {
      return message(given.name, " differs from the forward call's. Pass the same values.");
    });
    if (then.address == given.address) {
      return require(
          !then.lasted_until(given) || then.version->updates == given.version->updates, [&] {
            return message(given.name, " has been changed in place since the forward ",
                           "call. Give that change an output of its own, or make it ",
                           "after this call. If it has been undone, call mark_written().");
          });
    }
    for (const Pass& other : passes_) {
      const Sighting& theirs = other.operands[place];
      if (theirs.address != given.address || repeats(other, own)) continue;
      const bool is_theirs =
          given.version ? theirs.is_unchanged_at(given)
                        : other.operands[other.saved].address == own.operands[own.saved].address &&
                              !other.gradient && own.cut_another_short;
      require(!is_theirs, [&] {
        return message(
            given.name, " belongs to another forward call than the one that last filled ",
            "this Saved. Make a Saved for each layer, and pass each with its own ", "tensors.");
      });
    }
  }

  std::vector<Pass> passes_;         // Oldest first.
  std::vector<Sighting> sightings_;  // Kept for its capacity.
};

}  // namespace safednn::detail
