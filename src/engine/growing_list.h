// A list that threads share with no lock, so a fork can catch it in no bad state. It only grows.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace restride {

template <class T>
class GrowingList {
 public:
  GrowingList() = default;
  ~GrowingList() {
    for (Node* node = first_; node != nullptr;) delete std::exchange(node, node->next);
  }
  GrowingList(const GrowingList&) = delete;
  GrowingList& operator=(const GrowingList&) = delete;

  const T& add(T value) {
    auto* const node = new Node{std::move(value), nullptr};
    while (!first_.compare_exchange_weak(node->next, node)) {
    }
    return node->value;
  }

  /// The newest value that fits, or null.
  template <class Fits>
  const T* find(Fits fits) const {
    for (const Node* node = first_.load(std::memory_order_acquire); node != nullptr;
         node = node->next) {
      if (fits(node->value)) return &node->value;
    }
    return nullptr;
  }

  /// The same, or else a new one. That is added, unless there are `most` already.
  template <class Fits, class Make>
  T find_or_make(size_t most, Fits fits, Make make) {
    size_t count = 0;
    if (const T* const found = find([&](const T& value) { return ++count, fits(value); })) {
      return *found;
    }
    return count < most ? add(make()) : make();
  }

  template <class Visit>
  void for_each(Visit visit) const {
    find([&visit](const T& value) { return visit(value), false; });
  }

 private:
  struct Node {
    T value;
    Node* next;
  };
  std::atomic<Node*> first_{nullptr};
};

}  // namespace restride
