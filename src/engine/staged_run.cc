#include "engine/staged_run.h"

#include <utility>

#include "engine/profile.h"

namespace restride {

StagedRun::StagedRun(const Batch& batch, std::vector<size_t> hazards, Backend& backend,
                     Strategy strategy)
    : batch_(batch),
      hazards_(std::move(hazards)),
      backend_(backend),
      staging_(stage_sources(batch, hazards_)),
      save_(backend.compile(staging_.save, strategy)),
      finish_(backend.compile(staging_.finish, strategy)) {}

void StagedRun::run(Buffers buffers, const RunOptions& options) const {
  const std::shared_ptr<void> temporary =
      backend_.allocate(staging_.temporary_bytes, options.stream);

  std::vector<const void*> srcs;
  std::vector<void*> dsts;
  for (size_t i = 0; i < batch_.items.size(); ++i) {
    srcs.push_back(buffers.src[batch_.buffer_of(i)]);
    dsts.push_back(buffers.dst[batch_.buffer_of(i)]);
  }
  std::vector<const void*> saved;
  saved.reserve(hazards_.size());
  for (const size_t item : hazards_) saved.push_back(std::exchange(srcs[item], temporary.get()));
  const std::vector<void*> temporaries(hazards_.size(), temporary.get());

  const RunOptions plain{.stream = options.stream};
  count_pass(staging_.save, plain, save_->run({saved, temporaries}, plain));
  count_pass(staging_.finish, options, finish_->run({srcs, dsts}, options));
}

}  // namespace restride
