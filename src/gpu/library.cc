#include "gpu/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <mutex>
#include <utility>

#include "restride/detail/message.h"

#ifdef __linux__
#include <link.h>
#endif

namespace restride::gpu {
namespace {

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

struct WheelRoots {
  static WheelRoots& instance() {
    static WheelRoots& roots = *new WheelRoots;
    return roots;
  }

  std::mutex mutex;
  std::vector<std::string> folders;
};

}  // namespace

Library::Library(const std::vector<std::string>& names, const std::vector<std::string>& folders,
                 std::string_view advice, const std::vector<std::string>& first_folders) {
  const auto try_open = [this](const std::string& path, int flags) {
    name_ = path;
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | flags);
    return handle_ != nullptr;
  };
  const auto try_first_folders = [&](int flags) {
    for (const std::string& folder : first_folders) {
      for (const std::string& name : names) {
        if (try_open(concat(folder, "/", name), flags)) return true;
      }
    }
    return false;
  };
  // A framework's own copy comes first: its memory and streams mean nothing to another copy.
  if (try_first_folders(RTLD_NOLOAD)) return;
  for (const std::string& name : names) {
    if (try_open(name, RTLD_NOLOAD)) return;
  }
  if (try_first_folders(0)) return;
  std::string first_error;
  for (const std::string& name : names) {
    if (try_open(name, 0)) return;
    const char* const error = dlerror();
    if (first_error.empty()) first_error = error != nullptr ? error : name;
    for (const std::string& folder : folders) {
      if (try_open(concat(folder, "/", name), 0)) return;
    }
  }
  fail(ErrorCode::device, "a library did not load (", first_error, "); ", advice);
}

void* Library::symbol(const std::string& name) const {
  void* const address = dlsym(handle_, name.c_str());
  if (address == nullptr) fail(ErrorCode::device, name_, " is too old: it has no ", name);
  return address;
}

std::string Library::folder() const {
#ifdef __linux__
  const link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0) return folder_of(map->l_name);
#endif
  return folder_of(name_);
}

bool is_loaded(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD) != nullptr;
}

void share_symbols(const std::string& name) {
  dlopen(name.c_str(), RTLD_LAZY | RTLD_GLOBAL | RTLD_NOLOAD);
}

std::string own_folder() {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&own_folder), &own);
  return folder_of(own.dli_fname);
}

std::vector<std::string> folders_from_environment(const std::vector<const char*>& variables,
                                                  std::string_view suffix) {
  std::vector<std::string> folders;
  for (const char* variable : variables) {
    const char* const value = std::getenv(variable);
    if (value != nullptr && *value != '\0') folders.push_back(concat(value, "/", suffix));
  }
  return folders;
}

void add_wheel_root(std::string folder) {
  WheelRoots& roots = WheelRoots::instance();
  const std::lock_guard lock(roots.mutex);
  roots.folders.push_back(std::move(folder));
}

std::vector<std::string> wheel_folders(const std::vector<std::string>& subfolders) {
  WheelRoots& roots = WheelRoots::instance();
  const std::lock_guard lock(roots.mutex);
  std::vector<std::string> folders;
  for (const std::string& root : roots.folders) {
    for (const std::string& subfolder : subfolders) folders.push_back(concat(root, "/", subfolder));
  }
  return folders;
}

}  // namespace restride::gpu
