// The process's settings and facts: threads, the build, devices and profiles.
#include "restride/runtime.h"

#include <algorithm>
#include <limits>

#include "arguments.h"
#include "gil.h"
#include "module.h"
#include "restride/detail/devices.h"

namespace restride::python {
namespace {

void set_threads(nb::handle count) {
  Entry{"set_num_threads"}([&] {
    using Limits = std::numeric_limits<int>;
    set_num_threads(static_cast<int>(
        std::clamp<int64_t>(parse_integer(count, "n"), Limits::min(), Limits::max())));
  });
}

nb::object get_threads() { return nb::int_(get_num_threads()); }

nb::object describe_build() {
  const BuildInfo info = build_info();
  nb::list backends;
  for (const std::string& backend : info.backends) backends.append(backend.c_str());
  nb::dict facts;
  facts["version"] = info.version.c_str();
  facts["simd"] = info.simd.c_str();
  facts["backends"] = backends;
  return facts;
}

nb::object device_names() {
  const std::vector<Device> found = [] {
    const GilRelease release(true);  // Loading a driver can take seconds.
    return devices();
  }();
  nb::list names;
  for (const Device device : found) names.append(name_of(device).c_str());
  return names;
}

nb::object device_of_queue(nb::handle handle) {
  return Entry{"xpu"}([&] {
    Stream queue = reinterpret_cast<Stream>(nb::cast<uintptr_t>(handle));
    return to_object(name_of(detail::device_of_queue(queue)));
  });
}

void add_wheel_root(nb::handle folder) {
  const auto name = nb::cast<nb::bytes>(folder);
  detail::add_wheel_root({name.c_str(), name.size()});
}

nb::object counts_of(const Profile& profile) {
  const Profile::Counts counts = profile.counts();
  return nb::make_tuple(counts.copies, counts.launches, counts.bytes);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  define<set_threads>(module, "set_num_threads");
  define<get_threads>(module, "get_num_threads");
  define<describe_build>(module, "build_info");
  define<add_wheel_root>(module, "add_wheel_root");
  define<device_names>(module, "devices");
  define<device_of_queue>(module, "device_of_queue");
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def("stop", &Profile::stop)
      .def("counts", &counts_of);
}

}  // namespace restride::python
