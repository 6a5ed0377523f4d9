#include "engine/mirrored_run.h"

#include <array>
#include <utility>

namespace restride {

MirroredRun::Kind::Kind(Batch box, Backend& backend, Strategy strategy)
    : batch(std::move(box)),
      staging(stage_sources(batch, std::array{size_t{0}})),
      directly(backend.compile(batch, strategy)),
      save(backend.compile(staging.save, strategy)),
      finish(backend.compile(staging.finish, strategy)) {}

MirroredRun::MirroredRun(const Recipe& recipe, Backend& backend, Strategy strategy)
    : boxes_(recipe, backend.room().temporary_bytes) {
  for (size_t kind = 0; kind < boxes_.kinds(); ++kind) {
    kinds_.emplace_back(boxes_.batch_of(kind), backend, strategy);
  }
}

size_t MirroredRun::held_bytes() const {
  size_t bytes = 0;
  for (const Kind& kind : kinds_) {
    bytes += kind.directly->held_bytes() + kind.save->held_bytes() + kind.finish->held_bytes();
  }
  return bytes;
}

void MirroredRun::prepare(const RunOptions& options) const {
  for (const Kind& kind : kinds_) {
    if (boxes_.count() > 1) kind.directly->prepare(options);
    kind.save->prepare({});
    kind.finish->prepare(options);
  }
}

int MirroredRun::run(std::byte* start, void* temporary, const RunOptions& options) const {
  const RunOptions plain{.stream = options.stream};
  int launches = 0;
  const auto move = [&](const Program& program, const void* src, void* dst, const RunOptions& how) {
    launches += program.run({{&src, 1}, {&dst, 1}}, how);
  };
  for (int64_t index = 0; index < boxes_.count(); ++index) {
    const MirroredBoxes::Box box = boxes_[index];
    if (box.image < index) continue;
    move(*kinds_[box.kind].save, start + box.src_offset, temporary, plain);
    if (box.image != index) {
      move(*kinds_[boxes_[box.image].kind].directly, start + box.dst_offset, start + box.src_offset,
           options);
    }
    move(*kinds_[box.kind].finish, temporary, start + box.dst_offset, options);
  }
  return launches;
}

}  // namespace restride
