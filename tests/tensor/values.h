// Tensors from plain numbers and back, by loops that share no code with the library's kernels.
#pragma once

#include <gmock/gmock.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "restride/detail/message.h"
#include "restride/restride.h"

namespace restride {

using Values = std::vector<float>;

/// A float32 leaf on the host, filled in C order.
inline Tensor tensor_of(const Dims& shape, const Values& values, bool requires_grad = false) {
  Tensor tensor = Tensor::empty(shape, {.requires_grad = requires_grad});
  std::ranges::copy(values, static_cast<float*>(tensor.view().data));
  return tensor;
}

/// The same with 0, 1, 2, ...
inline Tensor counting(const Dims& shape, bool requires_grad = false) {
  Values values(Layout::contiguous(shape, DType::float32).count());
  std::iota(values.begin(), values.end(), 0.0F);
  return tensor_of(shape, values, requires_grad);
}

/// The elements in C order, whatever the strides.
inline Values values_of(const Tensor& tensor) {
  const Tensor on_host = tensor.detach().to({.dtype = DType::float32, .device = Device{}});
  const Layout& layout = on_host.view().layout;
  Values values(layout.count());
  for (int64_t i = 0; i < layout.count(); ++i) {
    const auto* at = static_cast<const std::byte*>(on_host.view().data);
    int64_t rest = i;
    for (size_t axis = layout.rank(); axis-- > 0; rest /= layout.shape[axis]) {
      at += rest % layout.shape[axis] * layout.byte_strides[axis];
    }
    std::memcpy(&values[i], at, sizeof(float));
  }
  return values;
}

template <class Work>
int64_t copies_in(Work work) {
  const Profile profile;
  work();
  return profile.counts().copies;
}

/// Matches a function that throws Error with this code, and a message that holds `text`.
inline auto Fails(ErrorCode code, const std::string& text) {
  using testing::Property;
  return testing::Throws<Error>(testing::AllOf(Property(&Error::code, code),
                                               Property(&Error::what, testing::HasSubstr(text))));
}

/// For suites that run on each device that works here. Its name is in each test's.
class OnEachDevice : public testing::TestWithParam<Device> {
 public:
  static std::string name(const testing::TestParamInfo<Device>& info) {
    std::string name = name_of(info.param);
    std::erase(name, ':');
    return name;
  }

 protected:
  /// A leaf with the values of `tensor`.
  static Tensor there(const Tensor& tensor) {
    return tensor.detach().to({.device = GetParam()}).detach(tensor.requires_grad());
  }
};

/// False where no CBLAS is installed, as under qemu.
inline bool has_cblas() {
  try {
    matmul(counting({2, 2}), counting({2, 2}));
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device) throw;
    return false;
  }
}

}  // namespace restride
