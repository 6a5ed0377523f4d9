"""Plans, and plans that are bound to their tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex

from . import _core, _stored
from ._blocks import Block, Group, words_of
from ._direct import direct_class, engine, listed, route
from ._types import BlockPerms, Flags, Gaps, Operands, Perms, Rounding, Scalars


@direct_class
class Plan(_core.Direct):
    """A batched permute that is planned once and run many times.

    Building reads only the shapes, strides and dtypes of `xs`, and of `out` if it is given. The
    plan never changes, so many threads and streams may run it at once. The only tensors that it
    holds are `scale` and `shift`, and each run reads the values that they have then.
    `strategy` chooses the GPU kernel: "auto", "elementwise", "threadtile" or "grouptile".

    >>> xs = [np.ones((2, 3), np.float32), np.ones((4, 5), np.float32)]
    >>> plan = rs.Plan(xs, (1, 0), dtype="float16")
    >>> plan
    <restride.Plan of 2 tensors: float32[2, 3] -> float16[3, 2], float32[4, 5] -> float16[5, 4]>
    >>> [(y.shape, y.dtype.name) for y in plan(xs)]
    [((3, 2), 'float16'), ((5, 4), 'float16')]
    """

    __slots__ = ("__weakref__", "_planned")
    _planned: _core.Planned

    def __init__(
        self,
        xs: Any,
        perm: Perms = None,
        *,
        out: Any = None,
        dtype: object = None,
        strategy: str = "auto",
        scale: Operands = None,
        shift: Operands = None,
        scale_block: Perms = None,
        rounding: Rounding = "trunc",
        saturate: bool | None = None,
    ) -> None:
        values = (scale, shift, scale_block, rounding, saturate)
        self._planned = _core.plan_tensors(xs, perm, out, dtype, strategy, *values)
        _core.take_route(self, _RUN_PLAN)

    @classmethod
    def _of(cls, planned: _core.Planned) -> Plan:
        plan = cls.__new__(cls)
        plan._planned = planned
        _core.take_route(plan, _RUN_PLAN)
        return plan

    @staticmethod
    def from_blocks(
        blocks: Block | Iterable[Block],
        perm: BlockPerms,
        src_dtype: object,
        *,
        dtype: object = None,
        dst_size: SupportsIndex | None = None,
        gaps: Gaps = "keep",
        strategy: str = "auto",
    ) -> Plan:
        """A plan for block-sparse data, whose blocks all live in one flat buffer.

        `blocks` is a list of `Block`, or one `Block` whose fields are arrays with a row for each. A
        call takes the two buffers, and scalars for each block. Without `out` it returns a flat
        buffer of `dst_size` elements, which is zero between the blocks. With `gaps="zero"`, a call
        clears those in `out` too. `perm` may group axes: with `((2, 0), (1,))` each block becomes a
        matrix, and `dst_strides` has two entries.

        >>> blocks = [rs.Block((2, 2), 0, 3), rs.Block((1, 2), 4, 0)]
        >>> plan = rs.Plan.from_blocks(blocks, (1, 0), "int64")
        >>> plan(np.arange(1, 7)).tolist()
        [5, 6, 0, 1, 3, 2, 4]
        """
        return Plan._of(_core.plan_blocks(blocks, perm, src_dtype, dtype, strategy, dst_size, gaps))

    @staticmethod
    def from_groups(
        groups: Group | Iterable[Group],
        perm: BlockPerms,
        src_dtype: object,
        *,
        dtype: object = None,
        dst_size: SupportsIndex | None = None,
        gaps: Gaps = "keep",
        strategy: str = "auto",
    ) -> Plan:
        """As `from_blocks`, but each destination is a sum of the sources of its `Group`.

        A call reads each source once and writes each destination once. Permutations and scalars
        are one for all groups, or one for each.

        >>> group = rs.Group((2, 2), [0, 4], [0], [[1, 10]])
        >>> rs.Plan.from_groups([group], (1, 0), "float64")(np.arange(8.0)).tolist()
        [40.0, 62.0, 51.0, 73.0]
        """
        words = words_of(groups)
        return Plan._of(_core.plan_groups(words, perm, src_dtype, dtype, strategy, dst_size, gaps))

    def inverse(self) -> Plan:
        """The plan that moves the blocks back. A group's matrix is inverted.

        >>> plan = rs.Plan.from_blocks([rs.Block((2, 3), 0, 2)], (1, 0), "int64", dst_size=9)
        >>> plan.src_size, plan.dst_size, plan.inverse()(plan(np.arange(6))).tolist()
        (6, 9, [0, 1, 2, 3, 4, 5])
        """
        return Plan._of(_core.inverse_of(self._planned))

    @property
    def src_size(self) -> int:
        """The elements of a buffer that holds all the source blocks."""
        return self._buffer_size(0)

    @property
    def dst_size(self) -> int:
        """The elements of a fresh result of blocks."""
        return self._buffer_size(1)

    def _buffer_size(self, side: int) -> int:
        unit, _, moves = _core.outline_of(self._planned, 1)
        if unit == "tensor":
            raise AttributeError("only a plan over blocks or groups has src_size and dst_size")
        return moves[0][side][0][0]

    def __call__(
        self,
        xs: Any,
        *,
        out: Any = None,
        alpha: Scalars = 1,
        beta: Scalars = 0,
        conj: Flags = False,
        stream: object = None,
    ) -> Any:
        """Runs the plan on any tensors that match it; others raise ValueError.

        Returns fresh results, or `out`. The other arguments are those of `batched_permute`.
        """
        xs = listed(xs)
        call = engine((xs, out), (alpha, beta, conj, stream), self._planned.values).run_planned
        return call(self._planned, xs, out, alpha, beta, conj, stream)

    def bind(self, xs: Any, out: Any, *, fixed: bool = False) -> BoundPlan:
        """Checks the tensors once, and returns a function that runs the plan on them.

        The function keeps them alive, and follows a PyTorch tensor whose memory has moved. With
        `fixed` it holds that memory instead, as a captured graph does: a run neither looks whether
        a tensor has moved, nor raises its version counter.

        >>> xs, out = [np.ones((2, 3))], [np.zeros((3, 2))]
        >>> accumulate = rs.Plan(xs, (1, 0)).bind(xs, out)
        >>> for _ in range(3):
        ...     _ = accumulate(alpha=2, beta=1)
        >>> out[0].tolist()
        [[6.0, 6.0], [6.0, 6.0], [6.0, 6.0]]
        """
        return BoundPlan(self, xs, out, fixed)

    def tuned(self, xs: Any, out: Any, *, seconds: float = 0.25) -> Plan:
        """Times the ways to run this plan on these tensors. Returns a new plan with the fastest.

        It overwrites `out`, which must not overlap `xs`, and takes about `seconds` at most. The
        bits of a result never depend on the way. `explain()` shows what was tried.

        >>> xs, out = [np.ones((200, 300))], [np.empty((300, 200))]
        >>> fast = rs.Plan(xs, (1, 0)).tuned(xs, out, seconds=0.01)
        >>> fast(xs)[0].shape, "tuned" in fast.explain()
        ((300, 200), True)
        """
        return Plan._of(_core.tuned(self._planned, xs, out, seconds))

    def explain(self, device: object = None) -> str:
        """Text for people: what a run will do, and why.

        It is for `device`, by default that of the tensors that the plan was built from or tuned on.
        """
        return _core.explain(self._planned, device)

    def __repr__(self) -> str:
        return f"<restride.Plan of {self._outline()}>"

    def _outline(self) -> str:
        unit, count, first = _core.outline_of(self._planned, 3)
        moves = [" -> ".join(f"{dtype}{[*shape]}" for shape, dtype in move) for move in first]
        moves += ["..."] * (unit == "tensor" and count > len(first))
        return f"{count} {unit}{'s' * (count != 1)}{': ' * bool(moves)}{', '.join(moves)}"

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = _core.arguments_of(self._planned)
        stored = (_stored.version_for(arguments), type(self), arguments)
        return _stored.load_plan, stored, getattr(self, "__dict__", None) or None


@direct_class
class BoundPlan(_core.Direct):
    """A plan and its tensors, as `Plan.bind` returns them."""

    __slots__ = ("__weakref__", "_binding", "_fixed", "_out", "_plan", "_xs")

    def __init__(self, plan: Plan, xs: Any, out: Any, fixed: bool) -> None:
        self._binding = _core.bind(plan._planned, xs, out, fixed)
        self._plan, self._fixed = plan, fixed
        self._xs, self._out = _core.bound_tensors(self._binding)
        _core.take_route(self, _RUN_BOUND)

    def __call__(
        self, alpha: Scalars = 1, beta: Scalars = 0, *, conj: Flags = False, stream: object = None
    ) -> Any:
        """Runs the plan, and returns `out`."""
        # No graph can be given the memory that a fixed one holds.
        tensors = (self._binding,) if self._fixed else (self._xs, self._out)
        runner = engine(tensors, (alpha, beta, conj, stream), self._plan._planned.values)
        if runner is _core or self._fixed:
            return runner.run_bound(self._binding, alpha, beta, conj, stream)
        out = listed(self._out)
        return runner.run_planned(self._plan._planned, self._xs, out, alpha, beta, conj, stream)

    def __repr__(self) -> str:
        return f"<restride.Plan, bound to {self._plan._outline()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        out = [*self._out] if isinstance(self._out, tuple) else self._out
        return _stored.load_bound_plan, (
            _stored.FIRST_VERSION,
            self._plan,
            self._xs,
            out,
            self._fixed,
        )


_RUN_PLAN = route(Plan.__call__, _core.run_planned, "_planned")
_RUN_BOUND = route(BoundPlan.__call__, _core.run_bound, "_binding")
