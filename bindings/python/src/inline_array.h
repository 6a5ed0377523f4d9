// An array whose length is fixed when it is made, and that needs no heap when it is short.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace restride::python {

template <class T>
class InlineArray {
 public:
  explicit InlineArray(size_t size)
      : data_(size <= inline_count ? reinterpret_cast<T*>(inline_)
                                   : std::allocator<T>().allocate(size)),
        size_(size) {
    std::uninitialized_default_construct_n(data_, size);
  }
  ~InlineArray() {
    std::destroy_n(data_, size_);
    if (size_ > inline_count) std::allocator<T>().deallocate(data_, size_);
  }
  InlineArray(const InlineArray&) = delete;
  InlineArray& operator=(const InlineArray&) = delete;

  size_t size() const noexcept { return size_; }
  T& operator[](size_t i) noexcept { return data_[i]; }
  const T& operator[](size_t i) const noexcept { return data_[i]; }
  std::span<T> span() noexcept { return {data_, size_}; }
  std::span<const T> span() const noexcept { return {data_, size_}; }

 private:
  // Beyond a few tensors, one allocation no longer shows in the cost of a call.
  static constexpr size_t inline_count = 4;

  T* data_;
  size_t size_;
  alignas(T) std::byte inline_[inline_count * sizeof(T)];
};

}  // namespace restride::python
