// The only file that includes SYCL's headers. It has no device code, so any C++ compiler builds it.
#include "shim.h"

#include <algorithm>
#include <cstdio>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/sycl.hpp>

namespace {

namespace experimental = sycl::ext::oneapi::experimental;
constexpr sycl::backend opencl = sycl::backend::opencl;
constexpr sycl::backend level_zero = sycl::backend::ext_oneapi_level_zero;

constexpr size_t allocation_alignment = 256;

struct Mark {
  sycl::queue queue;
  sycl::event event;
};

sycl::queue& queue_at(void* queue) { return *static_cast<sycl::queue*>(queue); }
Mark& mark_at(void* event) { return *static_cast<Mark*>(event); }

// Gives a function the C interface's way to fail.
template <auto function, class... Arguments>
ShimError guarded(Arguments... arguments) noexcept {
  try {
    function(arguments...);
    return nullptr;
  } catch (const std::exception& error) {
    thread_local char text[1024];
    std::snprintf(text, sizeof text, "%s", error.what());
    return text;
  }
}

// A queue is out of order unless it was made otherwise, and dpnp's are not.
template <class Command>
void submit_in_order(sycl::queue& queue, Command command) {
  const bool needs_barriers = !queue.is_in_order();
  if (needs_barriers) queue.ext_oneapi_submit_barrier();
  queue.submit(command);
  if (needs_barriers) queue.ext_oneapi_submit_barrier();
}

bool is_usable(const sycl::device& device) {
  return (device.get_backend() == opencl || device.get_backend() == level_zero) &&
         device.has(sycl::aspect::usm_device_allocations);
}

void count_devices(int* count) { *count = static_cast<int>(sycl::device::get_devices().size()); }

void can_use(int index, bool* usable) {
  *usable = is_usable(sycl::device::get_devices().at(index));
}

// A queue that is given no context gets the default one.
void find_device(void* queue, int* index) {
  const std::vector<sycl::device> devices = sycl::device::get_devices();
  const auto found = std::find(devices.begin(), devices.end(), queue_at(queue).get_device());
  const bool is_listed =
      found != devices.end() && sycl::queue(*found).get_context() == queue_at(queue).get_context();
  *index = is_listed ? static_cast<int>(found - devices.begin()) : -1;
}

void create_queue(int index, void** queue) {
  *queue =
      new sycl::queue(sycl::device::get_devices().at(index), sycl::property::queue::in_order());
}

void create_queue_like(void* other, bool with_clock, void** queue) {
  namespace property = sycl::property::queue;
  *queue = new sycl::queue(
      queue_at(other).get_context(), queue_at(other).get_device(),
      with_clock ? sycl::property_list{property::in_order(), property::enable_profiling()}
                 : sycl::property_list{property::in_order()});
}

void describe(void* queue, ShimDevice* facts) {
  namespace info = sycl::info::device;
  const sycl::device device = queue_at(queue).get_device();
  const sycl::context context = queue_at(queue).get_context();
  std::snprintf(facts->name, sizeof facts->name, "%s", device.get_info<info::name>().c_str());
  facts->memory_bytes = device.get_info<info::global_mem_size>();
  facts->largest_allocation = device.get_info<info::max_mem_alloc_size>();
  facts->has_float64 = device.has(sycl::aspect::fp64);
  const auto floats = device.get_info<info::single_fp_config>();
  facts->has_subnormals =
      std::count(floats.begin(), floats.end(), sycl::info::fp_config::denorm) != 0;
  if (!is_usable(device)) {
    facts->api = shim_no_api;
  } else if (device.get_backend() == opencl) {
    facts->api = shim_opencl;
    facts->native_context = sycl::get_native<opencl>(context);
    facts->native_device = sycl::get_native<opencl>(device);
  } else {
    facts->api = shim_level_zero;
    facts->native_context = sycl::get_native<level_zero>(context);
    facts->native_device = sycl::get_native<level_zero>(device);
  }
}

void match_queue(void* queue, void* other, ShimMatch* match, bool* is_captured) {
  const sycl::queue &ours = queue_at(queue), &theirs = queue_at(other);
  *match = theirs.get_device() != ours.get_device()     ? shim_other_device
           : theirs.get_context() != ours.get_context() ? shim_other_context
                                                        : shim_matches;
  *is_captured = theirs.ext_oneapi_get_state() == experimental::queue_state::recording;
}

void match_address(void* queue, const void* address, ShimMatch* match) {
  const sycl::context context = queue_at(queue).get_context();
  const sycl::usm::alloc kind = sycl::get_pointer_type(address, context);
  const bool is_elsewhere =
      kind == sycl::usm::alloc::device &&
      sycl::get_pointer_device(address, context) != queue_at(queue).get_device();
  *match = kind == sycl::usm::alloc::unknown ? shim_other_context
           : is_elsewhere                    ? shim_other_device
                                             : shim_matches;
}

void allocate(void* queue, size_t bytes, bool on_host, void** memory) {
  *memory = sycl::aligned_alloc(allocation_alignment, bytes, queue_at(queue),
                                on_host ? sycl::usm::alloc::host : sycl::usm::alloc::device);
}

void release(void* queue, void* memory) { sycl::free(memory, queue_at(queue)); }

void copy(void* queue, void* dst, const void* src, size_t bytes) {
  submit_in_order(queue_at(queue),
                  [&](sycl::handler& handler) { handler.memcpy(dst, src, bytes); });
}

void adopt_kernel(void* queue, void* module, void* native_kernel, void** kernel) {
  const sycl::context context = queue_at(queue).get_context();
  if (context.get_backend() == opencl) {
    *kernel =
        new sycl::kernel(sycl::make_kernel<opencl>(static_cast<cl_kernel>(native_kernel), context));
    return;
  }
  const auto bundle = sycl::make_kernel_bundle<level_zero, sycl::bundle_state::executable>(
      {static_cast<ze_module_handle_t>(module)}, context);
  *kernel = new sycl::kernel(sycl::make_kernel<level_zero>(
      {bundle, static_cast<ze_kernel_handle_t>(native_kernel)}, context));
}

void launch(void* queue, void* kernel, size_t groups, size_t threads, const void* argument,
            size_t argument_bytes) {
  submit_in_order(queue_at(queue), [&](sycl::handler& handler) {
    handler.set_arg(0, experimental::raw_kernel_arg(argument, argument_bytes));
    handler.parallel_for(sycl::nd_range<1>(groups * threads, threads),
                         *static_cast<sycl::kernel*>(kernel));
  });
}

void mark(void* handle, bool with_time, void** event) {
  sycl::queue& queue = queue_at(handle);
  *event = new Mark{queue, with_time ? experimental::submit_profiling_tag(queue)
                                     : queue.ext_oneapi_submit_barrier()};
}

// A mark is a barrier, so its own queue waits for it already.
void order(void* queue, void* event) {
  const Mark& mark = mark_at(event);
  if (mark.queue != queue_at(queue)) queue_at(queue).ext_oneapi_submit_barrier({mark.event});
}

void has_passed(void* event, bool* passed) {
  *passed = mark_at(event).event.get_info<sycl::info::event::command_execution_status>() ==
            sycl::info::event_command_status::complete;
}

void wait_until(void* event) { mark_at(event).event.wait(); }

void nanoseconds_of(void* event, uint64_t* nanoseconds) {
  *nanoseconds =
      mark_at(event).event.get_profiling_info<sycl::info::event_profiling::command_end>();
}

void destroy(void* event) { delete &mark_at(event); }

constexpr Shim shim{guarded<count_devices>,
                    guarded<can_use>,
                    guarded<find_device>,
                    guarded<create_queue>,
                    guarded<create_queue_like>,
                    guarded<describe>,
                    guarded<match_queue>,
                    guarded<match_address>,
                    guarded<allocate>,
                    guarded<release>,
                    guarded<copy>,
                    guarded<adopt_kernel>,
                    guarded<launch>,
                    guarded<mark>,
                    guarded<order>,
                    guarded<has_passed>,
                    guarded<wait_until>,
                    guarded<nanoseconds_of>,
                    destroy};

}  // namespace

const Shim* RESTRIDE_SHIM_ENTRY() { return &shim; }
