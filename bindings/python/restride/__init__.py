"""Moves tensors between memory layouts, a whole batch in one pass.

One call takes a batch of differently shaped tensors, and does
`dst[i] = convert(alpha[i] * permute(src[i]) + beta[i] * dst[i])` in one pass or one GPU launch.

>>> weights = [np.zeros((64, 3, 7, 7), np.float32), np.zeros((128, 64, 3, 3), np.float32)]
>>> [w.shape for w in rs.batched_permute(weights, (2, 3, 1, 0), dtype="float16")]
[(7, 7, 3, 64), (3, 3, 64, 128)]
"""

import warnings as _warnings

from . import _wheels
from ._blocks import Block, Group
from ._copies import batched_permute, foreach_copy, permute_copy
from ._factories import asarray, empty, empty_like, empty_permuted, zeros
from ._gradients import grad, graph_dot, no_grad
from ._plan import Plan
from ._rearrange import batched_rearrange, contiguous, rearrange
from ._runtime import accelerate, build_info, devices, get_num_threads, profile, set_num_threads
from ._sums import permute_sum
from ._tensor import Tensor

__all__ = [
    "Block",
    "Group",
    "Plan",
    "Tensor",
    "accelerate",
    "asarray",
    "batched_permute",
    "batched_rearrange",
    "build_info",
    "contiguous",
    "devices",
    "empty",
    "empty_like",
    "empty_permuted",
    "foreach_copy",
    "get_num_threads",
    "grad",
    "graph_dot",
    "no_grad",
    "permute_copy",
    "permute_sum",
    "profile",
    "rearrange",
    "set_num_threads",
    "zeros",
]

# Pickles name each by this module, so the files behind it are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__

_wheels.announce()

__version__: str = build_info()["version"]

if build_info()["simd"] == "none":
    _warnings.warn(
        "restride was built without Highway, so it runs its portable kernels, which are several "
        "times slower. Install libhwy-dev (Debian, Ubuntu) or libhwy (conda-forge), and build "
        "restride again.",
        RuntimeWarning,
        stacklevel=2,
    )
