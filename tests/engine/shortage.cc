#include "engine/shortage.h"

#include <pthread.h>

#include <cerrno>
#include <new>

namespace restride::testing {

constinit Supply memory_supply;
constinit Supply thread_supply;

namespace {

void request_memory() {
  if (!memory_supply.grants()) throw std::bad_alloc();
}

}  // namespace

// The mangled names are those of new and new[]: plain, aligned and nothrow.
extern "C" {

void* __real__Znwm(size_t);
void* __wrap__Znwm(size_t size) {
  request_memory();
  return __real__Znwm(size);
}

void* __real__Znam(size_t);
void* __wrap__Znam(size_t size) {
  request_memory();
  return __real__Znam(size);
}

void* __real__ZnwmSt11align_val_t(size_t, std::align_val_t);
void* __wrap__ZnwmSt11align_val_t(size_t size, std::align_val_t alignment) {
  request_memory();
  return __real__ZnwmSt11align_val_t(size, alignment);
}

void* __real__ZnamSt11align_val_t(size_t, std::align_val_t);
void* __wrap__ZnamSt11align_val_t(size_t size, std::align_val_t alignment) {
  request_memory();
  return __real__ZnamSt11align_val_t(size, alignment);
}

void* __real__ZnwmRKSt9nothrow_t(size_t, const std::nothrow_t&);
void* __wrap__ZnwmRKSt9nothrow_t(size_t size, const std::nothrow_t& tag) {
  return memory_supply.grants() ? __real__ZnwmRKSt9nothrow_t(size, tag) : nullptr;
}

int __real_posix_memalign(void**, size_t, size_t);
int __wrap_posix_memalign(void** memory, size_t alignment, size_t size) {
  return memory_supply.grants() ? __real_posix_memalign(memory, alignment, size) : ENOMEM;
}

int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                          void* (*start)(void*), void* argument) {
  if (!thread_supply.grants()) return EAGAIN;
  return __real_pthread_create(thread, attributes, start, argument);
}

}  // extern "C"

}  // namespace restride::testing
