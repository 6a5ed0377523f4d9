// oneDNN 2 or 3 as a peer: one reorder primitive for each tensor.
#include <cstddef>
#include <dnnl.hpp>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "peer.h"

namespace restride::bench {
namespace {

using Type = dnnl::memory::data_type;
using Desc = dnnl::memory::desc;

// A dtype that oneDNN lacks can still be moved, as an inner axis of smaller parts.
struct Element {
  Type type;
  int64_t parts = 1;
};

const std::map<std::string_view, Element> kElements = {
    {"uint8", {Type::u8}},         {"int32", {Type::s32}},        {"float16", {Type::f16}},
    {"bfloat16", {Type::bf16}},    {"float32", {Type::f32}},      {"float64", {Type::f32, 2}},
    {"complex64", {Type::f32, 2}}, {"complex128", {Type::f32, 4}}};

constexpr Element kTwoBytes{Type::u8, 2};

bool is_half(Element element) { return element.type == Type::f16 || element.type == Type::bf16; }

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

// A reorder keeps the axes and changes the strides, so both sides have the source's shape.
std::pair<Desc, Desc> describe(const Item& item, Element src, Element dst) {
  const size_t rank = item.shape.size();
  dnnl::memory::dims shape(item.shape.begin(), item.shape.end());
  if (src.parts > 1) shape.push_back(src.parts);
  dnnl::memory::dims src_strides(shape.size(), 1), dst_strides(shape.size(), 1);
  int64_t src_stride = src.parts, dst_stride = src.parts;
  for (size_t axis = rank; axis-- > 0;) {
    src_strides[axis] = src_stride;
    src_stride *= shape[axis];
    dst_strides[item.perm[axis]] = dst_stride;
    dst_stride *= shape[item.perm[axis]];
  }
  return {{shape, src.type, src_strides}, {shape, dst.type, dst_strides}};
}

class Reorder {
 public:
  Reorder(const Item& item, Element from, Element to, double alpha, bool accumulate)
      : alpha_(alpha) {
    const auto [src, dst] = describe(item, from, to);
    add_argument(DNNL_ARG_FROM, src, const_cast<void*>(item.src));
    add_argument(DNNL_ARG_TO, dst, item.dst);
    dnnl::primitive_attr attributes;
    if (alpha != 1) {
#if DNNL_VERSION_MAJOR >= 3
      attributes.set_scales_mask(DNNL_ARG_SRC, 0);
      add_argument(DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, {{1}, Type::f32, {1}}, &alpha_);
#else
      attributes.set_output_scales(0, {alpha_});
#endif
    }
    if (accumulate) {
      dnnl::post_ops sum;
      sum.append_sum();
      attributes.set_post_ops(sum);
    }
    const dnnl::reorder::primitive_desc choice(engine(), src, engine(), dst, attributes);
    compiled_ = std::string_view(choice.impl_info_str()).starts_with("jit");
    primitive_ = dnnl::reorder(choice);
  }

  bool compiled() const { return compiled_; }

  // Through the C interface, because the C++ one builds a hash map of arguments at every call.
  void run() const {
    thread_local const dnnl::stream stream(engine());
    dnnl_primitive_execute(primitive_.get(), stream.get(), arguments_.size(), arguments_.data());
  }

 private:
  void add_argument(int role, const Desc& desc, void* data) {
    arguments_.push_back({role, memories_.emplace_back(desc, engine(), data).get()});
  }

  float alpha_;
  bool compiled_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
  dnnl::reorder primitive_;
};

}  // namespace

Task plan(const Item& item, const Operation& operation) {
  const auto src = kElements.find(operation.src_dtype), dst = kElements.find(operation.dst_dtype);
  if (src == kElements.end() || dst == kElements.end()) return {};
  const bool in_parts = src->second.parts > 1 || dst->second.parts > 1;
  if (in_parts && (operation.converts() || operation.scales())) return {};
  if (item.shape.size() + in_parts > DNNL_MAX_NDIMS) return {};
  try {
    // Room for every shape of a ragged batch, or equal tensors would each get their own code.
    dnnl::set_primitive_cache_capacity(1 << 13);
    const Element from = src->second, to = dst->second;
    auto reorder = std::make_shared<Reorder>(item, from, to, operation.alpha, operation.beta != 0);
    // On most CPUs, 16-bit floats get only the reference code, at about 100 ns for each element.
    if ((is_half(from) || is_half(to)) && !reorder->compiled()) {
      if (operation.converts() || operation.scales()) return {};
      reorder = std::make_shared<Reorder>(item, kTwoBytes, kTwoBytes, 1, false);
    }
    if (operation.beta == 0) return [reorder] { reorder->run(); };

    // Any beta but 0 or 1 would send the reorder to the reference code, which is far slower than
    // scaling the destination in a pass of its own.
    const int64_t size = item.size(), axis = 0;
    const Item in_place{item.dst, item.dst, {&size, 1}, {&axis, 1}};
    return [reorder, scale = std::make_shared<Reorder>(in_place, to, to, operation.beta, false)] {
      scale->run();
      reorder->run();
    };
  } catch (const dnnl::error&) {
    return {};
  }
}

std::string version() {
  const dnnl::version_t& v = *dnnl::version();
  return std::to_string(v.major) + "." + std::to_string(v.minor) + "." + std::to_string(v.patch);
}

}  // namespace restride::bench
