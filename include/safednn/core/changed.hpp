#pragma once

namespace safednn::detail {

/// A copy of `object` with one member changed: the body of every fluent setter.
template <class Object, class Owner, class Member, class Value>
[[nodiscard]] Object changed(Object object, Member Owner::*member, const Value& value) {
  object.*member = value;
  return object;
}

}  // namespace safednn::detail
