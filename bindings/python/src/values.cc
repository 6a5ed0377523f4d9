#include "values.h"

#include <vector>

#include "arguments.h"

namespace restride::python {
namespace {

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

nb::object frozen(nb::handle object) {
  if (!is_list(object)) return nb::borrow(object);
  return checked(PySequence_Tuple(object.ptr()));
}

// The tensors among a call's scales and shifts, and what messages call each.
struct Found {
  nb::list tensors;
  std::vector<std::string> names;
};

NumberOrView parse_operand(nb::handle value, const std::string& name, Found& found) {
  if (value.is_none()) return {};
  const bool is_plain = PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr());
  const Kind* const kind = is_plain ? nullptr : find_kind(value);
  // NumPy's scalars are numbers, which serve any device.
  if (kind != nullptr && (kind != &numpy_kind() || PySequence_Check(value.ptr()) != 0)) {
    refuse_tracked(value, name.c_str());
    found.tensors.append(value);
    found.names.push_back(name);
    return View();
  }
  if (PyNumber_Check(value.ptr()) != 0) {
    const std::complex<double> number = parse_scalars(value, name.c_str())[0];
    if (number.imag() == 0) return number.real();
  }
  fail(ErrorCode::type, name, " must be a real number or tensor; found ", value);
}

// Leaves an empty View in the place of each tensor.
PerItem<NumberOrView> parse_operands(nb::handle given, const char* name,
                                     std::optional<size_t> count, Found& found) {
  if (!is_list(given)) return parse_operand(given, name, found);
  const nb::object items = frozen(given);
  if (count != nb::len(items)) {
    fail(ErrorCode::value, name, " is a list of ", nb::len(items),
         ", which means one for each tensor, but the call ",
         count ? concat("has ", *count) : "is on one tensor",
         "; for one value for each channel, pass an array, such as np.array(", name,
         ")[:, None, None]");
  }
  std::vector<NumberOrView> each;
  for (const nb::handle item : items) {
    each.push_back(parse_operand(item, concat(name, '[', each.size(), ']'), found));
  }
  return each;
}

PerItem<Dims> parse_blocks(nb::handle given, bool is_batched) {
  const auto parse = [](nb::handle sizes) {
    return sizes.is_none() ? Dims() : parse_dims(sizes, "scale_block");
  };
  const nb::object items = frozen(given);
  if (!is_batched || !is_list(items) || nb::len(items) == 0) return parse(items);
  if (const nb::object first = items[0]; !first.is_none() && !is_sequence(first)) {
    return parse(items);
  }
  std::vector<Dims> each;
  for (const nb::handle item : items) each.push_back(parse(item));
  return each;
}

// Gives the next views to the tensors among them.
void place(PerItem<NumberOrView>& operands, const View*& next) {
  const auto placed = [&](size_t i) {
    return std::holds_alternative<View>(operands[i]) ? *next++ : operands[i];
  };
  if (operands.shared()) {
    operands = placed(0);
    return;
  }
  std::vector<NumberOrView> each(operands.size());
  for (size_t i = 0; i < each.size(); ++i) each[i] = placed(i);
  operands = std::move(each);
}

Rounding parse_rounding(nb::handle given) {
  if (!PyUnicode_Check(given.ptr())) {
    fail(ErrorCode::type, "rounding must be a name such as \"nearest\"; found ", given);
  }
  return rounding_named(utf8_of(given));
}

// Made as the extension is loaded, which Python does with the GIL held.
const nb::handle trunc = PyUnicode_InternFromString("trunc");

}  // namespace

nb::handle usual_rounding() { return trunc; }

GivenValues GivenValues::in(nb::handle tuple) {
  if (tuple.is_none()) return {tuple, tuple, tuple, trunc, tuple};
  const auto five = nb::cast<nb::tuple>(tuple);
  if (five.size() != 5) fail(ErrorCode::value, "the stored values ", tuple, " are damaged");
  return {five[0], five[1], five[2], five[3], five[4]};
}

bool GivenValues::are_defaults() const {
  return scale.is_none() && shift.is_none() && scale_block.is_none() && saturate.is_none() &&
         (rounding.is(trunc) || parse_rounding(rounding) == Rounding::trunc);
}

nb::object GivenValues::to_tuple() const {
  if (are_defaults()) return nb::none();
  const nb::object blocks =
      scale_block.is_none() ? nb::none() : frozen(to_object(parse_blocks(scale_block, true)));
  return nb::make_tuple(frozen(scale), frozen(shift), blocks, rounding, saturate);
}

ValueArguments::ValueArguments(const GivenValues& given, size_t count, bool is_batched) {
  Found found;
  const auto listed = is_batched ? std::optional(count) : std::nullopt;
  options_.scale = parse_operands(given.scale, "scale", listed, found);
  options_.shift = parse_operands(given.shift, "shift", listed, found);
  options_.scale_block = parse_blocks(given.scale_block, is_batched);
  options_.rounding = parse_rounding(given.rounding);
  if (!given.saturate.is_none()) options_.saturate = parse_flag(given.saturate, "saturate");
  try {
    tensors_.emplace(Listed(found.tensors, Arity::list, Access::read), "scale and shift");
  } catch (const NeedsOperator&) {
    throw;
  } catch (const Error& error) {
    Message message(error.parts().begin(), error.parts().end());
    for (Error::Part& part : message) {
      if (const auto* const one = std::get_if<Error::Mention>(&part))
        part = found.names[one->index];
    }
    fail(error.code(), message);
  }
}

const ValueOptions& ValueArguments::read() {
  tensors_->refresh();
  const View* next = tensors_->views().data();
  place(options_.scale, next);
  place(options_.shift, next);
  return options_;
}

}  // namespace restride::python
