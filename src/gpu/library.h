// Vendors' libraries are loaded when a device is first asked for, so one build serves every
// machine.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace restride::gpu {

/// Never unloaded: a driver's threads and exit handlers live in it.
class Library {
 public:
  /// Loads the first of `names` that it finds: among the libraries that the process has loaded, in
  /// one of `first_folders`, on the loader's own path, or in one of `folders`. Throws Error, ending
  /// in `advice`, if none loads.
  Library(const std::vector<std::string>& names, const std::vector<std::string>& folders,
          std::string_view advice, const std::vector<std::string>& first_folders = {});

  /// Sets a pointer to the function of that name. Throws Error if there is none.
  template <class Function>
  void bind(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

  /// The folder that the library was loaded from, which holds the others of its installation.
  std::string folder() const;

 private:
  void* symbol(const std::string& name) const;

  void* handle_ = nullptr;
  std::string name_;
};

/// Whether the process has a library of this soname.
bool is_loaded(const std::string& name);
/// Offers the symbols of such a library to those that are loaded from now on.
void share_symbols(const std::string& name);
/// That of the library or program which this code is part of.
std::string own_folder();

/// "$variable/suffix" for each of these environment variables that is set.
std::vector<std::string> folders_from_environment(const std::vector<const char*>& variables,
                                                  std::string_view suffix);

/// Names a folder that wheels may be installed in, such as one of Python's sys.path. It counts for
/// the libraries that are loaded from now on.
void add_wheel_root(std::string folder);
/// Each of these subfolders in each such folder.
std::vector<std::string> wheel_folders(const std::vector<std::string>& subfolders);

}  // namespace restride::gpu
