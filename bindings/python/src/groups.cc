#include "groups.h"

#include <cstring>
#include <string_view>

namespace restride::python {
namespace {

class Reader {
 public:
  explicit Reader(const nb::bytes& words) : left_(words.c_str(), words.size()) {}

  bool is_at_end() const { return left_.empty(); }

  // A length, and so many values.
  template <class List>
  List list() {
    constexpr size_t size = sizeof(typename List::value_type);
    List values(length(size));
    left_.copy(reinterpret_cast<char*>(values.data()), values.size() * size);
    left_.remove_prefix(values.size() * size);
    return values;
  }

  // The number of rows, and each as a list. A single one serves all blocks.
  PerItem<Dims> rows() {
    std::vector<Dims> each(length(sizeof(int64_t)));
    for (Dims& row : each) row = list<Dims>();
    return each.size() == 1 ? PerItem<Dims>(each[0]) : std::move(each);
  }

 private:
  size_t length(size_t bytes_each) {
    uint64_t count = UINT64_MAX;
    if (left_.size() >= sizeof count) {
      std::memcpy(&count, left_.data(), sizeof count);
      left_.remove_prefix(sizeof count);
    }
    if (count > left_.size() / bytes_each) fail(ErrorCode::value, "the stored groups are damaged");
    return count;
  }

  std::string_view left_;
};

}  // namespace

std::vector<Group> groups_in(const nb::bytes& words) {
  std::vector<Group> groups;
  for (Reader reader(words); !reader.is_at_end();) {
    groups.push_back({reader.list<Dims>(), reader.list<std::vector<int64_t>>(),
                      reader.list<std::vector<int64_t>>(),
                      reader.list<std::vector<std::complex<double>>>(), reader.rows(),
                      reader.rows()});
  }
  return groups;
}

}  // namespace restride::python
