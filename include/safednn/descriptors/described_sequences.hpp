#pragma once

#include <utility>

#include "safednn/descriptors/described.hpp"
#include "safednn/descriptors/seq_data_descriptor.hpp"

namespace safednn {

/// `{descriptor, memory}`, as `Described` is. It keeps what it needs of both alive.
class DescribedSequences : public Described {
 public:
  template <class T, class Memory>
  DescribedSequences(const SeqDataDescriptor<T>& descriptor, Memory&& memory)
      : Described(descriptor, std::forward<Memory>(memory)),
        descriptor_(static_cast<const detail::SeqData&>(descriptor)),
        device_lengths_(descriptor.device_lengths()) {}

  [[nodiscard]] const detail::SeqData& descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] const AnyView& device_lengths() const noexcept { return device_lengths_; }

 private:
  detail::SeqData descriptor_;
  AnyView device_lengths_;
};

}  // namespace safednn
