// The arguments scale, shift, scale_block, rounding and saturate.
#pragma once

#include <optional>

#include "operands.h"
#include "restride/values.h"

namespace restride::python {

/// As the caller gave them. None of them is kept alive.
struct GivenValues {
  /// From a tuple of five, or None.
  static GivenValues in(nb::handle tuple);

  bool are_defaults() const;
  /// The inverse of in(). Later changes to a list do not reach it.
  nb::object to_tuple() const;

  nb::handle scale, shift, scale_block, rounding, saturate;
};

/// What `rounding` is by default.
nb::handle usual_rounding();

/// Parsing runs Python code, so it comes before the call's other tensors are read.
class ValueArguments {
 public:
  /// For so many sources. Only a call that `is_batched` takes lists.
  ValueArguments(const GivenValues& given, size_t count, bool is_batched);

  bool has_scale(size_t item) const { return options_.scale[item].index() != 0; }
  bool shares_scale() const { return options_.scale.shared() && options_.scale_block.shared(); }
  /// With the tensors where they are now. It runs no Python code.
  const ValueOptions& read();
  Operands& tensors() { return *tensors_; }

 private:
  ValueOptions options_;
  std::optional<Operands> tensors_;  // The scales, and then the shifts.
};

}  // namespace restride::python
