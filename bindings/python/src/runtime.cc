// The process's settings and facts: threads, the build, devices and profiles.
#include "restride/runtime.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "module.h"
#include "operands.h"

namespace restride::python {
namespace {

using namespace nb::literals;

void set_threads(nb::handle count) {
  Entry{"set_num_threads"}([&] {
    using Limits = std::numeric_limits<int>;
    set_num_threads(static_cast<int>(
        std::clamp<int64_t>(parse_integer(count, "n"), Limits::min(), Limits::max())));
  });
}

nb::dict describe_build() {
  const BuildInfo info = build_info();
  nb::list backends;
  for (const std::string& backend : info.backends) backends.append(backend.c_str());
  nb::dict facts;
  facts["version"] = info.version.c_str();
  facts["simd"] = info.simd.c_str();
  facts["backends"] = backends;
  return facts;
}

nb::list device_names() {
  const std::vector<Device> found = [] {
    const GilRelease release(true);  // Loading a driver can take seconds.
    return devices();
  }();
  nb::list names;
  for (const Device device : found) names.append(name_of(device).c_str());
  return names;
}

// Counts from __enter__ to __exit__.
struct ProfileBlock {
  template <int64_t Profile::Counts::*count>
  int64_t get() const {
    return profile ? profile->counts().*count : 0;
  }

  std::optional<Profile> profile;
};

const char* const profile_doc = R"(Counts the work that all threads do inside a `with` block.

>>> xs = [np.ones((2, 3), np.float32)] * 10
>>> with rs.profile() as p:
...     ys = rs.batched_permute(xs, (1, 0))
>>> p.copies, p.launches, p.bytes
(1, 0, 480)
)";

void bind_profile(nb::module_& module) {
  using Counts = Profile::Counts;
  nb::class_<ProfileBlock>(module, "profile", profile_doc)
      .def(nb::init<>())
      .def("__enter__",
           [](nb::pointer_and_handle<ProfileBlock> self) {
             self.p->profile.emplace();
             return nb::borrow(self.h);
           })
      .def("__exit__",
           [](ProfileBlock& self, const nb::args&) {
             if (self.profile) self.profile->stop();
           })
      .def("__repr__",
           [](const ProfileBlock& self) {
             return nb::str("profile(copies={}, launches={}, bytes={})")
                 .format(self.get<&Counts::copies>(), self.get<&Counts::launches>(),
                         self.get<&Counts::bytes>());
           })
      .def_prop_ro("copies", &ProfileBlock::get<&Counts::copies>,
                   "Passes over memory: one for a whole batch.")
      .def_prop_ro("launches", &ProfileBlock::get<&Counts::launches>, "GPU kernel launches.")
      .def_prop_ro("bytes", &ProfileBlock::get<&Counts::bytes>, "Bytes read plus bytes written.");
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.def("set_num_threads", &set_threads, "n"_a,
             "Sets the most threads that one call on the CPU uses, its caller included.");
  module.def("get_num_threads", &get_num_threads,
             R"(The most threads that one call on the CPU uses.

The default is RESTRIDE_NUM_THREADS; else the number that PyTorch or the program's own OpenMP uses;
else OMP_NUM_THREADS; else the usable cores.
)");
  module.def("build_info", &describe_build,
             R"(The version, the instruction set in use ("none" without Highway) and the back ends.

>>> sorted(rs.build_info())
['backends', 'simd', 'version']
)");
  module.def("devices", &device_names, R"(The names of the devices that work on this machine.

>>> rs.devices()[0]
'cpu'
)");
  bind_profile(module);
}

}  // namespace restride::python
