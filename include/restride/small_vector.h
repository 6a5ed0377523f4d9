// A vector that keeps its first few values inline. Describing a tensor of ordinary rank then
// allocates nothing, which matters when a call takes a hundred thousand of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <type_traits>

namespace restride {

template <class T, size_t InlineCount>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Not defaulted, so that `{}` does not zero the inline values.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  explicit SmallVector(size_t count, T value = T()) { resize(count, value); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    assign(first, last);
  }
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (is_inline() && other.is_inline()) {
      copy_inline(other);
    } else {
      assign(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    take(other);
    return *this;
  }

  size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  T* begin() noexcept { return data_; }
  const T* begin() const noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* end() const noexcept { return data_ + size_; }
  T& operator[](size_t i) noexcept { return data_[i]; }
  const T& operator[](size_t i) const noexcept { return data_[i]; }
  T& front() noexcept { return data_[0]; }
  const T& front() const noexcept { return data_[0]; }
  T& back() noexcept { return data_[size_ - 1]; }
  const T& back() const noexcept { return data_[size_ - 1]; }

  template <std::forward_iterator Iterator>
  void assign(Iterator first, Iterator last) {
    const auto count = static_cast<size_t>(std::distance(first, last));
    reserve(count);
    for (size_t i = 0; i < count; ++i) data_[i] = static_cast<T>(*first++);
    size_ = static_cast<uint32_t>(count);
  }
  void push_back(T value) {
    if (size_ == capacity_) grow(2 * size_t{capacity_});
    data_[size_++] = value;
  }
  void pop_back() noexcept { --size_; }
  void clear() noexcept { size_ = 0; }
  void reserve(size_t count) {
    if (count > capacity_) grow(count);
  }
  void resize(size_t count, T value = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data_[i] = value;
    size_ = static_cast<uint32_t>(count);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) noexcept {
    if (a.size_ != b.size_) return false;
    // A plain loop: for so few values, std::equal's call to memcmp costs more than it saves.
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* inline_values() noexcept { return reinterpret_cast<T*>(inline_); }
  bool is_inline() const noexcept { return capacity_ == InlineCount; }
  void release() noexcept {
    if (!is_inline()) delete[] data_;
  }
  void copy_inline(const SmallVector& other) noexcept {
    // Copying the unused bytes too is quicker, and legal, though GCC may warn of it.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
    std::memcpy(inline_, other.inline_, sizeof inline_);
#pragma GCC diagnostic pop
    size_ = other.size_;
  }
  void take(SmallVector& other) noexcept {
    copy_inline(other);
    data_ = other.is_inline() ? inline_values() : other.data_;
    capacity_ = other.capacity_;
    other.data_ = other.inline_values();
    other.size_ = 0;
    other.capacity_ = InlineCount;
  }
  [[gnu::noinline]] void grow(size_t capacity) {
    T* grown = new T[capacity];
    std::copy(begin(), end(), grown);
    release();
    data_ = grown;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  T* data_ = inline_values();
  uint32_t size_ = 0;
  uint32_t capacity_ = InlineCount;
  alignas(T) std::byte inline_[InlineCount * sizeof(T)];
};

}  // namespace restride
