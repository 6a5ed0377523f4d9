#include "gpu/mock/machine.h"

#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string_view>

#include "gpu/kernel/tables.h"

namespace restride::mock {

struct Stream {
  int device;
  bool users = true;
  bool capturing = false;
  std::deque<Work> queued = {};
  std::vector<Work> graph = {};
};

struct Event {
  Stream* stream = nullptr;
  std::shared_ptr<bool> reached = std::make_shared<bool>(true);
};

namespace {

using namespace gpu;

struct Allocation {
  Memory kind;
  size_t bytes;
  int device;
};

struct Module {
  std::string_view code;
  int device;
};

struct Machine {
  std::map<const char*, Allocation> allocations;
  std::deque<Module> modules;
  std::deque<Stream> streams = {{0}, {1}};  // The default ones first.
};

// The library frees memory as late as the process ends.
Machine& machine = *new Machine;

bool lies_in(Memory kind, const void* pointer, size_t bytes) {
  const auto* const address = static_cast<const char*>(pointer);
  const auto after = machine.allocations.upper_bound(address);
  if (after == machine.allocations.begin()) return false;
  const auto& [start, allocation] = *std::prev(after);
  return allocation.kind == kind && address + bytes <= start + allocation.bytes &&
         (kind == Memory::pinned || allocation.device == current_device());
}

Stream& stream_of(Stream* stream) {
  obey(current_device() >= 0, "a call needs a current device");
  Stream& found = stream != nullptr ? *stream : machine.streams[current_device() == 1];
  obey(found.device == current_device(), "a stream must be the current device's");
  return found;
}

Status queue(Stream* handle, const Work& work) {
  ++panel().calls;
  Stream& stream = stream_of(handle);
  stream.capturing ? stream.graph.push_back(work) : stream.queued.push_back(work);
  return Status::success;
}

void step(Stream& stream) {
  const Work work = std::move(stream.queued.front());
  stream.queued.pop_front();
  work();
}

void note_unsafe_call() {
  ++panel().calls;
  obey(current_device() >= 0, "a call needs a current device");
  for (const Stream& stream : machine.streams) {
    obey(!stream.capturing || is_relaxed(), "during a capture, this call needs the relaxed mode");
  }
}

template <class Row>
Row& row(u64 table, size_t index = 0) {
  return reinterpret_cast<Row*>(table)[index];
}

void run_task(const Launch& launch, const Task& task) {
  const Walk walk = row<Geometry>(launch.geometries, task.geometry).drain;
  const Addresses addresses =
      launch.address_table ? row<Addresses>(launch.address_table, task.item) : launch.addresses;
  const Factors factors =
      launch.factor_table ? row<Factors>(launch.factor_table, task.item) : launch.factors;
  for (u32 element = 0; element < walk.count; ++element) {
    u64 src = addresses.src + task.src_offset, dst = addresses.dst + task.dst_offset;
    bool inside = true;
    for (u32 d = walk.first_digit, rest = element; d < walk.end_digit; ++d) {
      const Digit digit = row<Digit>(launch.digits, d);
      const u32 position = rest % digit.extent;
      rest /= digit.extent;
      src += position * digit.src_stride;
      dst += position * digit.dst_stride;
      inside &= digit.cut == 0 || position < (digit.cut == 1 ? task.limit1 : task.limit2);
    }
    if (inside) row<float>(dst) = factors.alpha32[0] * row<float>(src);
  }
}

}  // namespace

Panel& panel() {
  static Panel& panel = *new Panel;
  return panel;
}

Status obey(bool holds, const char* rule) {
  if (!holds) panel().broken_rules.emplace_back(rule);
  return holds ? Status::success : Status::broken_rule;
}

int& current_device() {
  thread_local int device = -1;
  return device;
}

bool& is_relaxed() {
  thread_local bool relaxed = false;
  return relaxed;
}

Status allocate(Memory kind, size_t bytes, void** memory) {
  note_unsafe_call();
  if (bytes > panel().largest_allocation) return Status::no_memory;
  ++panel().allocations;
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  machine.allocations[static_cast<char*>(*memory)] = {kind, bytes, current_device()};
  return obey(bytes != 0, "an allocation cannot be empty");
}

Status release(Memory kind, void* memory) {
  note_unsafe_call();
  finish();
  ++panel().waits;
  ++panel().frees;
  const auto node = machine.allocations.extract(static_cast<char*>(memory));
  if (!node.empty()) std::free(memory);
  return obey(!node.empty() && node.mapped().kind == kind, "memory is freed as it was allocated");
}

Status copy(void* dst, bool dst_on_device, const void* src, bool src_on_device, size_t bytes,
            Stream* stream) {
  obey(lies_in(Memory::device, dst, bytes) == dst_on_device &&
           lies_in(Memory::device, src, bytes) == src_on_device,
       "a copy's direction must fit its addresses");
  if (src_on_device || lies_in(Memory::pinned, src, bytes)) {
    return queue(stream, [=] { std::memcpy(dst, src, bytes); });
  }
  // Pageable memory is read at once, and the driver may wait for the stream first.
  if (!stream_of(stream).queued.empty()) ++panel().waits;
  return queue(stream, [dst, staged = std::string(static_cast<const char*>(src), bytes)] {
    std::memcpy(dst, staged.data(), staged.size());
  });
}

Status load_module(const void* code, void** module) {
  const auto& header = *static_cast<const Elf64_Ehdr*>(code);
  const bool is_elf = std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  const std::string_view before_sections(static_cast<const char*>(code),
                                         is_elf ? header.e_shoff : 0);
  *module = &machine.modules.emplace_back(Module{before_sections, current_device()});
  return obey(is_elf && current_device() >= 0, "a module is machine code for the current device");
}

Status find_kernel(void* module, const char* name, void** kernel) {
  *kernel = module;
  const std::string symbol = '\0' + std::string(name) + '\0';
  return obey(static_cast<Module*>(module)->code.find(symbol) != std::string_view::npos,
              "a kernel is in its module, under an unmangled name");
}

Status launch(void* kernel, size_t groups, size_t threads, const void* argument, Stream* stream) {
  static_assert(sizeof(Launch) <= 1024, "OpenCL allows no larger argument, and CUDA 4 KB");
  ++panel().launches;
  obey(static_cast<Module*>(kernel)->device == current_device(), "a kernel is for one device");
  obey(groups != 0 && threads == THREADS, "a launch has groups, of the size compiled for");
  Launch launch;
  std::memcpy(&launch, argument, sizeof launch);
  const size_t tasks = groups + launch.small_groups * (THREADS / SMALL_TEAM - 1) +
                       launch.medium_groups * (THREADS / MEDIUM_TEAM - 1);
  obey(lies_in(Memory::device, &row<Task>(launch.tasks), tasks * sizeof(Task)),
       "a launch's tables are on its device");
  return queue(stream, [=] {
    for (size_t i = 0; i < tasks; ++i) run_task(launch, row<Task>(launch.tasks, i));
  });
}

Stream* create_stream(int device, bool users) {
  return &machine.streams.emplace_back(Stream{device, users});
}

Status wait(Stream* handle) {
  note_unsafe_call();
  Stream& stream = stream_of(handle);
  if (stream.users) ++panel().waits;
  while (!stream.queued.empty()) step(stream);
  return obey(!stream.capturing, "nobody waits for a stream that is being captured");
}

Status wait_for_event(Stream* stream, Event* event) {
  return queue(stream, [event = *event] {
    while (!*event.reached) step(*event.stream);
  });
}

Event* create_event() { return new Event; }

Status record(Event* event, Stream* stream) {
  *event = {&stream_of(stream), std::make_shared<bool>(false)};
  return queue(stream, [reached = event->reached] { *reached = true; });
}

Status query(Event* event) {
  note_unsafe_call();
  return *event->reached ? Status::success : Status::not_ready;
}

Status destroy(Event* event) {
  delete event;
  return Status::success;
}

void begin_capture(Stream* stream) { stream->capturing = true; }

bool is_capturing(Stream* stream) { return stream_of(stream).capturing; }

std::vector<Work> end_capture(Stream* stream) {
  stream->capturing = false;
  return std::move(stream->graph);
}

void finish() {
  // The newest stream first, so that work which only happens to be in order shows.
  for (size_t i = machine.streams.size(); i-- > 0;) {
    while (!machine.streams[i].queued.empty()) step(machine.streams[i]);
  }
}

}  // namespace restride::mock
