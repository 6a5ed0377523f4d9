#include "gpu/on_device.h"

#include <algorithm>
#include <stdexcept>

#include "engine/backends.h"
#include "gpu/backend.h"
#include "gpu/program.h"
#include "plan/describe.h"
#include "restride/detail/message.h"

namespace restride::testing {
namespace {

constexpr std::byte canary{0xA5};

// Not from the pool, so that Oclgrind and compute-sanitizer know where it ends.
std::shared_ptr<void> allocate_alone(Device device, int64_t bytes) {
  gpu::Driver& driver = gpu::backend(device).driver();
  return {driver.allocate(std::max<int64_t>(bytes, 1)), [&driver](void* memory) {
            driver.wait_for(nullptr);
            driver.release(memory);
          }};
}

std::span<std::byte> span_of(const View& view) {
  const Layout& layout = view.layout;
  auto* low = static_cast<std::byte*>(view.data);
  if (layout.count() == 0) return {low, 0};
  std::byte* high = low + layout.element.size;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const int64_t distance = (layout.shape[axis] - 1) * layout.byte_strides[axis];
    (distance < 0 ? low : high) += distance;
  }
  return {low, high};
}

int64_t shift_for(Alignment alignment, const View& view, size_t salt) {
  if (alignment == Alignment::byte) return static_cast<int64_t>(salt % 19);
  return alignment == Alignment::element ? static_cast<int64_t>(salt % 4) * view.layout.element.size
                                         : 0;
}

}  // namespace

Mirror::Mirror(const View& host, Device device, int64_t shift, int64_t margin)
    : backend_(&backend_for(device)),
      host_(span_of(host)),
      shift_(shift),
      bytes_(shift + std::ssize(host_) + margin),
      memory_(allocate_alone(device, bytes_)) {
  std::vector<std::byte> image(bytes_, canary);
  std::ranges::copy(host_, image.begin() + shift);
  backend_->upload(memory_.get(), image.data(), bytes_, nullptr);
  const ptrdiff_t origin = static_cast<std::byte*>(host.data) - host_.data();
  view_ = {static_cast<std::byte*>(memory_.get()) + shift + origin, host.layout, device};
}

void Mirror::copy_back() const {
  std::vector<std::byte> image(bytes_);
  backend_->download(image.data(), memory_.get(), bytes_, nullptr);
  std::copy_n(image.begin() + shift_, host_.size(), host_.begin());
  std::fill_n(image.begin() + shift_, host_.size(), canary);
  if (std::ranges::count(image, canary) != bytes_) {
    throw std::runtime_error("a byte outside a destination was written");
  }
}

Trial::Call on_device(Device device, const gpu::Choice& choice, Alignment alignment) {
  return [=](std::span<const View> srcs, const Permutations& perms, std::span<const View> dsts,
             const RunOptions& options) {
    std::vector<Mirror> sources, results;
    std::vector<View> src_views, dst_views;
    for (size_t i = 0; i < srcs.size(); ++i) {
      // Sources have no margin, so that Oclgrind sees a read past their end.
      sources.emplace_back(srcs[i], device, shift_for(alignment, srcs[i], 3 * i + 2));
      results.emplace_back(dsts[i], device, shift_for(alignment, dsts[i], 5 * i + 3), 64);
      src_views.push_back(sources.back().view());
      dst_views.push_back(results.back().view());
    }
    std::vector<const void*> src_addresses(srcs.size());
    std::vector<void*> dst_addresses(srcs.size());
    std::ranges::transform(src_views, src_addresses.begin(), &View::data);
    std::ranges::transform(dst_views, dst_addresses.begin(), &View::data);
    ValueOptions values = options.values != nullptr ? *options.values : ValueOptions{};
    for (PerItem<NumberOrView>* const operands : {&values.scale, &values.shift}) {
      std::vector<NumberOrView> each;
      for (size_t i = 0; i < operands->size(); ++i) {
        View* const view = std::get_if<View>(&each.emplace_back((*operands)[i]));
        if (view == nullptr) continue;
        *view = sources.emplace_back(*view, device, shift_for(alignment, *view, 7 * i)).view();
      }
      *operands = operands->shared() ? PerItem<NumberOrView>(each[0]) : each;
    }
    const Batch batch =
        describe_values(describe_permute(src_views, perms, dst_views), values).batch;
    const int launches =
        gpu::make_program(gpu::backend(device), batch, choice)
            ->run({src_addresses, dst_addresses, false, batch.values ? &values : nullptr}, options);
    if (launches != (batch.dst_bytes == 0 ? 0 : 1)) {
      throw std::runtime_error(concat("the batch took ", launches, " launches"));
    }
    for (const Mirror& result : results) result.copy_back();
  };
}

}  // namespace restride::testing
