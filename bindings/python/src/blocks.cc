#include "blocks.h"

#include <bit>
#include <cstring>
#include <limits>

#include "arguments.h"
#include "operands.h"

namespace restride::python {
namespace {

const Imported block_type("restride._blocks", "Block");
const Imported columns_of("restride._blocks", "columns_of");

enum Field : size_t { shape, src_offset, dst_offset, src_strides, dst_strides };

bool is_block(nb::handle object) {
  return PyObject_TypeCheck(object.ptr(),
                            reinterpret_cast<PyTypeObject*>(block_type.get().ptr())) &&
         PyTuple_Size(object.ptr()) > static_cast<Py_ssize_t>(dst_strides);
}

Block parse_block(nb::handle object) {
  if (!is_block(object)) fail(ErrorCode::type, "expected a restride.Block; found ", object);
  const auto field = [&](Field i) { return nb::handle(PyTuple_GetItem(object.ptr(), i)); };
  Block block{parse_dims(field(shape), "shape"), parse_integer(field(src_offset), "src_offset"),
              parse_integer(field(dst_offset), "dst_offset")};
  const auto parse_strides = [&](Field i, const char* name) {
    if (field(i).is_none()) return Dims();
    Dims strides = parse_dims(field(i), name);
    // The library knows how many a destination has once its axes are fused.
    if (strides.size() != block.shape.size() && (i == src_strides || strides.empty())) {
      fail(ErrorCode::value, name, " ", strides, " do not go with the shape ", block.shape);
    }
    return strides;
  };
  block.src_strides = parse_strides(src_strides, "src_strides");
  block.dst_strides = parse_strides(dst_strides, "dst_strides");
  return block;
}

}  // namespace

BlockTable::BlockTable(nb::handle blocks) {
  if (is_block(blocks)) {
    append_rows(columns_of(blocks));
    return;
  }
  for (const nb::handle block : blocks) {
    try {
      append(parse_block(block));
    } catch (const Error& error) {
      fail(error.code(), Label{"blocks", size()}, ": ", error);
    }
  }
}

static_assert(std::endian::native == std::endian::little);

nb::object BlockTable::to_bytes() const {
  return nb::bytes(words_.data(), words_.size() * sizeof(int64_t));
}

BlockTable BlockTable::from_bytes(const nb::bytes& bytes) {
  BlockTable table;
  std::vector<int64_t>& words = table.words_;
  words.resize(bytes.size() / sizeof(int64_t));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(int64_t));
  size_t at = 0;
  while (at + 3 <= words.size()) {
    table.starts_.push_back(at);
    const int64_t lengths = words[at + 2];
    at += 3 + (lengths & 0xFF) + (lengths >> 8 & 0xFF) + (lengths >> 16 & 0xFF);
  }
  if (at * sizeof(int64_t) != bytes.size()) fail(ErrorCode::value, "the stored blocks are damaged");
  return table;
}

void BlockTable::append(const Block& block) {
  starts_.push_back(words_.size());
  const auto lengths = static_cast<int64_t>(block.shape.size() | block.src_strides.size() << 8 |
                                            block.dst_strides.size() << 16);
  for (const int64_t word : {block.src_offset, block.dst_offset, lengths}) words_.push_back(word);
  for (const Dims* dims : {&block.shape, &block.src_strides, &block.dst_strides}) {
    for (const int64_t word : *dims) words_.push_back(word);
  }
}

// Each column is an aligned matrix of int64 with a row for each block. Absent strides have width 0.
void BlockTable::append_rows(nb::handle columns) {
  const Operands arrays({columns, Arity::list, Access::read});
  const std::span<const View> views = arrays.views();
  const auto at = [&](Field field, int64_t row, int64_t k) {
    const Dims& strides = views[field].layout.byte_strides;
    const auto* const bytes = static_cast<const char*>(views[field].data);
    return *reinterpret_cast<const int64_t*>(bytes + row * strides[0] + k * strides[1]);
  };

  const int64_t count = views[shape].layout.shape[0];
  if (count > std::numeric_limits<int32_t>::max()) {
    fail(ErrorCode::value, "there are ", count, " blocks; the most is 2^31 - 1");
  }
  int64_t words = count;
  for (const View& view : views) words += view.layout.count();
  starts_.resize(count);
  words_.resize(words);
  const auto width_of = [&](Field field) { return views[field].layout.shape[1]; };
  int64_t* word = words_.data();
  for (int64_t row = 0; row < count; ++row) {
    starts_[row] = word - words_.data();
    *word++ = at(src_offset, row, 0);
    *word++ = at(dst_offset, row, 0);
    *word++ = width_of(shape) | width_of(src_strides) << 8 | width_of(dst_strides) << 16;
    for (const Field field : {shape, src_strides, dst_strides}) {
      for (int64_t k = 0, width = width_of(field); k < width; ++k) *word++ = at(field, row, k);
    }
  }
}

void BlockTable::read(size_t i, Block& block) const {
  const int64_t* word = &words_[starts_[i]];
  block.src_offset = *word++;
  block.dst_offset = *word++;
  int64_t lengths = *word++;
  for (Dims* dims : {&block.shape, &block.src_strides, &block.dst_strides}) {
    const int64_t length = lengths & 0xFF;
    dims->assign(word, word + length);
    word += length;
    lengths >>= 8;
  }
}

}  // namespace restride::python
