// A value that is made on first use. Unlike a static or std::call_once it takes no lock, so a fork
// cannot catch another thread holding one. Threads that race each make a value, and one is kept.
#pragma once

#include <atomic>

namespace restride::cpu {

/// It has no destructor, so that one at namespace scope still serves while the process exits.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(const Make& make) {
    if (const T* const value = value_.load(std::memory_order_acquire)) return *value;
    const T* const made = new T(make());
    if (const T* none = nullptr; !value_.compare_exchange_strong(none, made)) delete made;
    return *value_;
  }

  /// Null until it is made.
  const T* peek() const { return value_.load(std::memory_order_acquire); }

  void destroy() { delete value_.exchange(nullptr); }

 private:
  std::atomic<const T*> value_ = nullptr;
};

}  // namespace restride::cpu
