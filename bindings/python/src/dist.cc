// The compiled half of restride.mpi. It reads a rank's Python arguments, and where that fails it
// tells the other ranks before it raises, since they are about to wait for this one.
#include "restride/detail/dist.h"

#include <new>
#include <optional>
#include <string>
#include <utility>

#include "calls.h"
#include "module.h"
#include "mpi4py_transport.h"
#include "results.h"

namespace restride::python {
namespace {

using mpi::detail::DistPlan;

constexpr Entry entry{"mpi.Plan", "x", "out", /*lists=*/false};

// The other ranks raise the same kind of exception where a code exists for it, else RuntimeError.
ErrorCode code_of(const nb::python_error& error) {
  if (error.matches(PyExc_IndexError)) return ErrorCode::axis;
  if (error.matches(PyExc_ValueError)) return ErrorCode::value;
  if (error.matches(PyExc_TypeError)) return ErrorCode::type;
  return error.matches(PyExc_MemoryError) ? ErrorCode::memory : ErrorCode::device;
}

// Runs read(). If that throws, refuse(error) is called first.
template <class Read, class Refuse>
void read_or_refuse(Read read, Refuse refuse) {
  try {
    read();
  } catch (const GradientError& error) {
    refuse({ErrorCode::device, message_of(error)});
    throw;
  } catch (const Error& error) {
    refuse(error);
    throw;
  } catch (const nb::python_error& error) {
    refuse({code_of(error), concat(error.value())});
    throw;
  } catch (const std::bad_alloc&) {
    refuse({ErrorCode::memory, "out of memory"});
    throw;
  } catch (const std::exception& error) {
    refuse({ErrorCode::device, error.what()});
    throw;
  }
}

nb::tuple to_slices(const mpi::Box& box) {
  nb::list slices;
  for (size_t axis = 0; axis < box.shape.size(); ++axis) {
    slices.append(nb::slice(box.start[axis], box.start[axis] + box.shape[axis]));
  }
  return nb::tuple(slices);
}

class PyDistPlan {
 public:
  static PyDistPlan build(nb::handle comm, nb::handle shape, nb::handle perm, nb::handle src_dtype,
                          nb::handle src_grid, nb::handle dst_grid, nb::handle dtype,
                          nb::handle max_scratch_bytes) {
    const auto transport = make_mpi4py_transport(comm);
    Dims extents;
    Dims axes;
    Dtype from;
    mpi::PlanOptions options;
    std::string records;
    read_or_refuse(
        [&] {
          extents = parse_dims(shape, "shape");
          axes = parse_dims(perm, "perm");
          options.src_grid = parse_dims(src_grid, "src_grid");
          options.dst_grid = parse_dims(dst_grid, "dst_grid");
          if (!max_scratch_bytes.is_none()) {
            options.max_scratch_bytes = parse_integer(max_scratch_bytes, "max_scratch_bytes");
          }
          const std::optional<Dtype> given = parse_dtype(src_dtype);
          if (!given) fail(ErrorCode::type, "src_dtype is None; expected a dtype");
          from = *given;
          const Dtype to = parse_dtype(dtype).value_or(from);
          check_conversion(from, to, 0);
          options.dtype = to.element;
          if (from.opaque.is_valid()) records = utf8_of(nb::str(from.opaque));
        },
        [&](const Error& error) { DistPlan::refuse_to_plan(*transport, error); });
    return {DistPlan(transport, extents, axes, from.element, options, records), from.opaque};
  }

  nb::tuple src_box() const { return to_slices(plan_.src_box()); }
  nb::tuple dst_box() const { return to_slices(plan_.dst_box()); }

  nb::object run(nb::handle x, nb::handle out, nb::handle alpha, nb::handle beta) const {
    // A copy, so that close() on another thread frees nothing while the GIL is released.
    const DistPlan plan = plan_;
    RunOptions options;
    std::optional<Operands> src;
    std::optional<Operands> dst;
    read_or_refuse(
        [&] {
          options.alpha = parse_scalars(alpha, "alpha");
          options.beta = parse_scalars(beta, "beta");
          read_part(src, x, Access::read);
          read_part(dst, out.is_none() ? fresh_result(*src, options) : nb::borrow(out),
                    Access::write);
          if (discards_imaginary_part(plan.src_layout().element.dtype,
                                      plan.dst_layout().element.dtype)) {
            warn_of_discarded_imaginary_parts();
          }
          src->confirm();
          dst->confirm();
        },
        [&](const Error& error) {
          const GilRelease release(true);
          plan.refuse_to_run(error);
        });
    {
      const GilRelease release(true);
      plan.run(src->views()[0], dst->views()[0], options);
    }
    if (!out.is_none()) dst->note_writes();
    return (*dst)[0].object;
  }

  PyDistPlan inverse() const { return {plan_.inverse(), records_}; }
  void close() { plan_.close(); }

 private:
  PyDistPlan(DistPlan plan, nb::object records)
      : plan_(std::move(plan)), records_(std::move(records)) {}

  void read_part(std::optional<Operands>& part, nb::handle tensor, Access access) const {
    const Operands& read = part.emplace(Listed(tensor, Arity::one, access));
    read.check_unrecorded();
    // The library checks all else, but cannot tell records of one size apart.
    const nb::handle found = read[0].opaque;
    if (records_.is_valid() && !(found.is_valid() && found.equal(records_))) {
      fail(ErrorCode::value, read.label(0), " has dtype ",
           found.is_valid() ? concat(found) : concat(read.views()[0].layout.element),
           ", but the plan was made for ", records_);
    }
  }

  nb::object fresh_result(const Operands& src, const RunOptions& options) const {
    check_no_beta(options);
    const Layout& layout = plan_.dst_layout();
    return Results(src, 1, nullptr, [&](size_t) -> const Layout& { return layout; })
        .take(Arity::one);
  }

  DistPlan plan_;
  nb::object records_;  // For an opaque dtype, NumPy's own.
};

}  // namespace

void bind_dist(nb::module_& module) {
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  nb::class_<PyDistPlan>(module, "DistPlan")
      .def(nb::new_([](nb::handle comm, nb::handle shape, nb::handle perm, nb::handle src_dtype,
                       nb::handle src_grid, nb::handle dst_grid, nb::handle dtype,
                       nb::handle max_scratch_bytes) {
             return entry([&] {
               return PyDistPlan::build(comm, shape, perm, src_dtype, src_grid, dst_grid, dtype,
                                        max_scratch_bytes);
             });
           }),
           any("comm"), any("shape"), any("perm"), any("src_dtype"), any("src_grid"),
           any("dst_grid"), any("dtype"), any("max_scratch_bytes"))
      .def_prop_ro("src_box", &PyDistPlan::src_box)
      .def_prop_ro("dst_box", &PyDistPlan::dst_box)
      .def(
          "run",
          [](const PyDistPlan& plan, nb::handle x, nb::handle out, nb::handle alpha,
             nb::handle beta) { return entry([&] { return plan.run(x, out, alpha, beta); }); },
          any("x"), any("out"), any("alpha"), any("beta"))
      .def("inverse", [](const PyDistPlan& plan) { return entry([&] { return plan.inverse(); }); })
      .def("close", &PyDistPlan::close);
}

}  // namespace restride::python
