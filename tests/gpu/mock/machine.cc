#include "gpu/mock/machine.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <string_view>

#include "gpu/interpreter.h"

namespace restride::mock {

struct Stream {
  int device;
  StreamKind kind = StreamKind::users;
  bool is_destroyed = false;
  Stream* heir = nullptr;  // Of its handle.
  std::shared_ptr<Graph> capture = nullptr;
  std::deque<Work> queued = {};
};

struct Event {
  Stream* stream = nullptr;
  std::shared_ptr<int64_t> reached = std::make_shared<int64_t>(0);  // When; or -1 if not yet.
  std::shared_ptr<Graph> capture = nullptr;
  int vain_queries = 0;
};

namespace {

using namespace gpu;

// The library looks at an event once for each of its calls at most, and no test makes so many.
constexpr int queries_of_a_wait = 2000;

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
  uint64_t captures = 0;
  int64_t clock = 0;
  int64_t users_steps = 0;
  bool is_in_destructor = false;
  bool is_shut_down = false;
};

// The library frees memory as late as the process ends.
Machine& machine = *new Machine;

bool lies_in(Memory kind, const void* pointer, size_t bytes, int device = current_device()) {
  const auto* const address = static_cast<const char*>(pointer);
  const auto after = machine.allocations.upper_bound(address);
  if (after == machine.allocations.begin()) return false;
  const auto& [start, allocation] = *std::prev(after);
  return allocation.kind == kind && address + bytes <= start + allocation.bytes &&
         (kind == Memory::pinned || allocation.device == device);
}

void note_call() {
  if (machine.is_shut_down) {
    std::fputs("The driver was called after its static destructors\n", stderr);
    std::abort();
  }
  ++panel().counts.calls;
  obey(current_device() >= 0, "a call needs a current device");
  obey(!machine.is_in_destructor, "the destructor of a graph's object cannot call the driver");
}

void note_unsafe_call() {
  note_call();
  obey(is_relaxed() || !is_any_capturing(), "during a capture, this call needs the relaxed mode");
}

bool ruins_capture(const Stream* handle) {
  return handle == nullptr && std::ranges::any_of(machine.streams, [](const Stream& stream) {
           return stream.capture && stream.kind == StreamKind::blocking;
         });
}

Stream& stream_of(Stream* handle) {
  if (handle != nullptr && handle->heir != nullptr) return stream_of(handle->heir);
  Stream& stream = handle != nullptr ? *handle : machine.streams[current_device() == 1];
  obey(stream.device == current_device(), "a stream must be the current device's");
  obey(!stream.is_destroyed, "a stream that is destroyed cannot be used");
  obey(!ruins_capture(handle),
       "the default stream cannot be used while a blocking one is captured");
  return stream;
}

Status queue(Stream* handle, const Work& work) {
  note_call();
  Stream& stream = stream_of(handle);
  stream.capture ? stream.capture->nodes.push_back(work) : stream.queued.push_back(work);
  return Status::success;
}

void step(Stream& stream) {
  const Work work = std::move(stream.queued.front());
  stream.queued.pop_front();
  ++machine.clock;
  machine.users_steps += stream.kind != StreamKind::own;
  work();
}

void reach(const Event& event) {
  while (*event.reached < 0) step(*event.stream);
}

// Null, with a rule broken, if the memory has been freed.
template <class Row>
Row* row(int device, u64 table, size_t index = 0) {
  Row* const found = reinterpret_cast<Row*>(table) + index;
  const bool is_there = lies_in(Memory::device, found, sizeof(Row), device);
  obey(is_there, "a kernel's memory is on its device, and is not freed before it has run");
  return is_there ? found : nullptr;
}

void run_task(int device, const Launch& launch, size_t index, int threads) {
  const Task* const task = row<Task>(device, launch.tasks, index);
  if (task == nullptr || task->members == 0) return;
  const auto* const maps = reinterpret_cast<const std::byte*>(launch.maps);
  const Heading& heading = testing::heading_of(*task, maps);
  const Addresses* const addresses = launch.address_table
                                         ? row<Addresses>(device, launch.address_table, task->item)
                                         : &launch.addresses[task->item & launch.buffer_mask];
  const Factors* const factors =
      launch.factor_table ? row<Factors>(device, launch.factor_table, task->item) : &launch.factors;
  if (addresses == nullptr || factors == nullptr) return;
  if (heading.src_format != (FLOAT32 | 4) || heading.dst_format != (FLOAT32 | 4)) return;
  // No kernel has more slots than with so many bytes.
  for (const auto move : testing::trace_of(*task, maps, {threads, 1024, 4, 4}).moves) {
    const float* const src = row<float>(device, addresses->src + move.src);
    float* const dst = row<float>(device, addresses->dst + move.dst);
    if (src == nullptr || dst == nullptr) return;
    *dst = factors->alpha32[0] * *src + (factors->mode & READS_DST ? factors->beta32[0] * *dst : 0);
  }
}

}  // namespace

void Graph::run() const {
  for (const Work& node : nodes) node();
}

Panel& panel() {
  static Panel& panel = *new Panel;
  return panel;
}

Status obey(bool holds, const char* rule) {
  if (holds) return Status::success;
  if (std::ranges::count(panel().broken_rules, rule) == 0) panel().broken_rules.emplace_back(rule);
  return Status::broken_rule;
}

int& current_device() {
  thread_local int device = -1;
  return device;
}

bool& is_relaxed() {
  thread_local bool relaxed = false;
  return relaxed;
}

void shut_down() { machine.is_shut_down = true; }

Status allocate(Memory kind, size_t bytes, void** memory) {
  note_unsafe_call();
  if (bytes > panel().largest_allocation) return Status::no_memory;
  ++panel().counts.allocations;
  panel().counts.allocated_bytes += static_cast<int64_t>(bytes);
  *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  machine.allocations[static_cast<char*>(*memory)] = {kind, bytes, current_device()};
  return obey(*memory != MAP_FAILED, "an allocation cannot be empty");
}

// The addresses are never given out again, so that a later use shows.
Status release(Memory kind, void* memory) {
  note_unsafe_call();
  ++panel().counts.frees;
  const auto node = machine.allocations.extract(static_cast<char*>(memory));
  if (!node.empty()) madvise(memory, node.mapped().bytes, MADV_DONTNEED);
  return obey(!node.empty() && node.mapped().kind == kind, "memory is freed as it was allocated");
}

Status copy(void* dst, bool dst_on_device, const void* src, bool src_on_device, size_t bytes,
            Stream* stream) {
  obey(lies_in(Memory::device, dst, bytes) == dst_on_device &&
           lies_in(Memory::device, src, bytes) == src_on_device,
       "a copy's direction must fit its addresses");
  Counts& counts = panel().counts;
  if (dst_on_device != src_on_device) {
    (dst_on_device ? counts.bytes_to_device : counts.bytes_to_host) += static_cast<int64_t>(bytes);
  }
  if (src_on_device || lies_in(Memory::pinned, src, bytes)) {
    return queue(stream, [=] { std::memcpy(dst, src, bytes); });
  }
  // Pageable memory is read at once, and the driver may wait for the stream first.
  if (!stream_of(stream).queued.empty()) ++counts.waits;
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
  ++panel().counts.launches;
  if (panel().is_idle) return Status::success;
  const int device = current_device();
  obey(static_cast<Module*>(kernel)->device == device, "a kernel is for one device");
  obey(groups != 0 && threads % MEDIUM_TEAM == 0, "a launch has groups, of whole warps");
  // The benchmark's own kernel only takes time.
  if (static_cast<Module*>(kernel)->code.find("restride_move") == std::string_view::npos) {
    return queue(stream, [] {});
  }
  Launch launch;
  std::memcpy(&launch, argument, sizeof launch);
  const size_t tasks = groups + launch.small_groups * (threads / SMALL_TEAM - 1) +
                       launch.medium_groups * (threads / MEDIUM_TEAM - 1);
  return queue(stream, [=] {
    for (size_t i = 0; i < tasks; ++i) run_task(device, launch, i, static_cast<int>(threads));
  });
}

Stream* create_stream(int device, StreamKind kind) {
  return &machine.streams.emplace_back(Stream{device, kind});
}

void destroy(Stream* stream) { stream->is_destroyed = true; }

void reuse_handle(Stream* stream) { stream->heir = create_stream(stream->device, stream->kind); }

Stream* per_thread_stream() {
  thread_local const struct Owner {
    ~Owner() { destroy(stream); }
    Stream* stream = create_stream(current_device(), StreamKind::blocking);
  } owner;
  return owner.stream;
}

Status wait(Stream* handle) {
  note_unsafe_call();
  Stream& stream = stream_of(handle);
  panel().counts.waits += stream.kind != StreamKind::own;
  while (!stream.queued.empty()) step(stream);
  return obey(!stream.capture, "nobody waits for a stream that is being captured");
}

Status wait_for_event(Stream* handle, Event* event) {
  if (panel().is_idle) return Status::success;
  Stream& stream = stream_of(handle);
  if (!stream.capture && !event->capture) return queue(handle, [event = *event] { reach(event); });
  note_call();
  if (!stream.capture) stream.capture = event->capture;  // It joins.
  return obey(stream.capture == event->capture, "a capture cannot wait for an event outside it");
}

Event* create_event() { return new Event; }

Status record(Event* event, Stream* handle) {
  if (panel().is_idle) return Status::success;
  Stream& stream = stream_of(handle);
  *event = {&stream, std::make_shared<int64_t>(-1), stream.capture};
  if (stream.capture) return Status::success;
  return queue(handle, [reached = event->reached] { *reached = machine.clock; });
}

Status query(Event* event) {
  note_unsafe_call();
  if (event->capture) return obey(false, "an event that was captured cannot be queried");
  if (*event->reached < 0 && ++event->vain_queries == queries_of_a_wait) {
    const int64_t before = machine.users_steps;
    reach(*event);
    panel().counts.waits += machine.users_steps != before;
  }
  return *event->reached >= 0 ? Status::success : Status::not_ready;
}

bool has_lost_its_stream(const Event* event) {
  return event->stream != nullptr && (event->stream->is_destroyed || event->stream->capture);
}

float milliseconds_between(const Event* start, const Event* end) {
  obey(*start->reached >= 0 && *end->reached >= 0, "an event has no time before it has passed");
  return static_cast<float>(*end->reached - *start->reached);
}

Status destroy(Event* event) {
  note_call();
  delete event;
  return Status::success;
}

void begin_capture(Stream* stream) {
  stream->capture = std::make_shared<Graph>(Graph{++machine.captures});
}

Status capture_of(Stream* stream, Graph** graph) {
  *graph = nullptr;
  if (ruins_capture(stream)) return Status::ruins_capture;
  *graph = stream_of(stream).capture.get();
  return Status::success;
}

bool is_any_capturing() {
  return std::ranges::any_of(machine.streams,
                             [](const Stream& each) { return each.capture != nullptr; });
}

std::shared_ptr<Graph> end_capture(Stream* stream) {
  std::shared_ptr<Graph> graph = stream->capture;
  for (Stream& each : machine.streams) {
    if (each.capture == graph) each.capture = nullptr;
  }
  return graph;
}

void replay(const std::shared_ptr<Graph>& graph, Stream* stream) {
  stream->queued.emplace_back([graph] { graph->run(); });
}

std::shared_ptr<void> make_object(void* pointer, void (*destroy)(void*)) {
  return {pointer, [destroy](void* object) {
            machine.is_in_destructor = true;
            destroy(object);
            machine.is_in_destructor = false;
          }};
}

void finish() {
  // The newest stream first, so that work which only happens to be in order shows.
  for (size_t i = machine.streams.size(); i-- > 0;) {
    while (!machine.streams[i].queued.empty()) step(machine.streams[i]);
  }
}

}  // namespace restride::mock
