"""Moves tensors between memory layouts at the speed of a plain copy.

One call takes a batch of differently shaped tensors, and does
`dst[i] = convert(alpha[i] * permute(src[i]) + beta[i] * dst[i])` in one pass or one GPU launch.

>>> weights = [np.zeros((64, 3, 7, 7), np.float32), np.zeros((128, 64, 3, 3), np.float32)]
>>> [w.shape for w in rs.batched_permute(weights, (2, 3, 1, 0), dtype="float16")]
[(7, 7, 3, 64), (3, 3, 64, 128)]
"""

import warnings as _warnings

from ._blocks import Block
from ._core import (
    Plan,
    Tensor,
    asarray,
    batched_permute,
    batched_rearrange,
    build_info,
    contiguous,
    devices,
    empty,
    empty_like,
    empty_permuted,
    foreach_copy,
    get_num_threads,
    grad,
    graph_dot,
    permute_copy,
    profile,
    rearrange,
    set_num_threads,
    zeros,
)
from ._no_grad import no_grad

__all__ = [
    "Block",
    "Plan",
    "Tensor",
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
    "profile",
    "rearrange",
    "set_num_threads",
    "zeros",
]

__version__: str = build_info()["version"]

if build_info()["simd"] == "none":
    _warnings.warn(
        "restride was built without Highway, so it runs its portable kernels, which are several "
        "times slower. Install libhwy-dev (Debian, Ubuntu) or libhwy (conda-forge), and build "
        "restride again.",
        RuntimeWarning,
        stacklevel=2,
    )
