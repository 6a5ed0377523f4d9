"""Bad input raises the documented exception, names the tensor, and leaves everything unwritten."""

import re

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import restride as rs

X = np.ones((2, 3))


def refusal(error, *words):
    return pytest.raises(error, match=".*".join(map(re.escape, words)))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("src", "dst", "error", "words"),
    [
        (X, np.zeros((2, 3)), ValueError, ["out[1]", "(2, 3)", "(3, 2)"]),
        (X, read_only(np.zeros((3, 2))), ValueError, ["out[1]", "read-only"]),
        (X, as_strided(np.zeros(4), (3, 2), (8, 8)), ValueError, ["out[1]", "overlap"]),
        (X, [[0, 0]] * 3, TypeError, ["out[1]", "list", "no tensor"]),
        (None, np.zeros((3, 2)), TypeError, ["xs[1]", "NoneType"]),
        (np.ones(6), np.zeros((3, 2)), ValueError, ["perm (1, 0)", "xs[1]"]),
        (X.astype(object), np.zeros((3, 2)), TypeError, ["xs[1]", "objects"]),
        (np.zeros((2, 3), "i4,O"), np.zeros((3, 2)), TypeError, ["xs[1]", "objects"]),
        (X.astype("T"), np.zeros((3, 2), "T"), TypeError, ["xs[1]", "objects"]),
        (np.ma.array(X), np.zeros((3, 2)), TypeError, ["xs[1]", "masked"]),
        (X, np.ma.zeros((3, 2)), TypeError, ["out[1]", "masked"]),
        (X, np.zeros((3, 2), "M8[s]"), TypeError, ["xs[1]", "float64", "M8[s]"]),
        (X.astype("M8[ms]"), np.zeros((3, 2), "M8[s]"), TypeError, ["xs[1]", "M8[ms]", "M8[s]"]),
        (X.astype("<U3"), np.zeros((3, 2), ">U4"), TypeError, ["xs[1]", "<U3", ">U4"]),
        (X.astype(ml_dtypes.float8_e3m4), np.zeros((3, 2)), TypeError, ["xs[1]", "e3m4"]),
    ],
)
def test_a_bad_item_stops_the_whole_batch(src, dst, error, words):
    first = np.zeros((3, 2))
    with refusal(error, "batched_permute: ", *words):
        rs.batched_permute([X, src], (1, 0), out=[first, dst])
    assert not first.any()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"perm": (0, 2)}, IndexError, ["axis 2", "xs[0]"]),
        ({"perm": (0, -3)}, IndexError, ["axis -3"]),
        ({"perm": (0, 10**30)}, IndexError, ["axis"]),
        ({"perm": (1, -1)}, ValueError, ["repeats"]),
        ({"perm": ()}, ValueError, ["0 axes"]),
        ({"perm": range(10**12)}, ValueError, ["64"]),
        ({"perm": [(1, 0)] * 3}, ValueError, ["3 permutations", "1 tensors"]),
        ({"perm": (1.0, 0.0)}, TypeError, ["integers", "1.0"]),
        ({"perm": (1, None)}, TypeError, ["perm", "None"]),
        ({"perm": "10"}, TypeError, ["perm"]),
        ({"perm": {0, 1}}, TypeError, ["perm"]),
        ({"xs": X}, TypeError, ["list of tensors", "ndarray"]),
        ({"xs": 3}, TypeError, ["list of tensors", "int"]),
        ({"out": []}, ValueError, ["1 sources", "0 destinations"]),
        ({"out": [np.zeros((3, 2))], "dtype": "f4"}, ValueError, ["out[0]", "float64", "float32"]),
        ({"dtype": "float17"}, TypeError, ["float17"]),
        ({"dtype": object}, TypeError, ["objects"]),
        ({"dtype": "int32", "alpha": 2}, TypeError, ["int32"]),
        ({"alpha": "2"}, TypeError, ["alpha", "'2'"]),
        ({"alpha": None}, TypeError, ["alpha", "None"]),
        ({"alpha": [[2]]}, TypeError, ["alpha[0] must be a number"]),
        ({"xs": [X, X], "perm": [(1, 0), (1, 0.5)]}, TypeError, ["perm[1] takes integers"]),
        ({"alpha": 10**400}, ValueError, ["alpha"]),
        ({"alpha": [1, 2]}, ValueError, ["alpha", "2 values"]),
        ({"beta": 1}, ValueError, ["beta", "out"]),
        ({"stream": "default"}, TypeError, ["stream"]),
        ({"stream": -1}, ValueError, ["stream"]),
    ],
)
def test_bad_arguments(arguments, error, words):
    with refusal(error, "batched_permute: ", *words):
        rs.batched_permute(**{"xs": [X], "perm": (1, 0), **arguments})


def test_messages_use_each_calls_own_names():
    with refusal(ValueError, "permute_copy: out is read-only"):
        rs.permute_copy(X, (0, 1), out=read_only(np.zeros((2, 3))))
    with refusal(ValueError, "foreach_copy: srcs[0]", "broadcast"):
        rs.foreach_copy([np.zeros(4)], [X])


def test_destinations_may_interleave_but_not_overlap():
    matrix = np.zeros((2, 6))
    with refusal(ValueError, "dsts[", "overlap"):
        rs.foreach_copy([matrix[:, :3], matrix[:, 2:5]], [X, X])
    assert not matrix.any()
    rs.foreach_copy([matrix[:, ::2], matrix[:, 1::2]], [X, 2 * X])
    assert matrix.tolist() == [[1, 2] * 3] * 2


def test_a_scalar_is_no_destination():
    with refusal(ValueError, "read-only"):
        rs.foreach_copy([np.float64(0)], [np.ones(())])


@pytest.mark.parametrize(
    "dst",
    [
        np.zeros(2, "i4,i4,i4"),
        np.zeros(24, np.uint8).view("i4,i4,i4"),
        np.zeros(2, [("inner", "i4,i4,i4"), ("other", "f8")])["inner"],
    ],
    ids=["plain", "raw", "nested"],
)
def test_some_fields_of_a_record_are_no_destination(dst):
    src = np.ones(2, "i4,i4,i4")
    with refusal(ValueError, "dsts[0]", "fields"):
        rs.foreach_copy([dst[["f0", "f2"]]], [src[["f0", "f2"]]])
    rs.foreach_copy([dst[:1]], [src[:1]])
    assert dst.tolist() == [(1, 1, 1), (0, 0, 0)]


def test_padding_in_a_record_is_no_hidden_field():
    padded = np.dtype("i1,i4", align=True)
    dst = np.zeros(16, np.uint8).view(padded)
    rs.foreach_copy([dst], [np.ones(2, padded)])
    assert dst.tolist() == [(1, 1)] * 2


def test_a_result_too_large_for_memory_or_for_63_bits():
    with pytest.raises(MemoryError):
        rs.permute_copy(np.broadcast_to(np.int8(0), (2**30, 2**29)), (1, 0))
    with refusal(ValueError, "63 bits"):
        rs.permute_copy(np.broadcast_to(np.int8(0), (2**31, 2**31)), (1, 0), dtype="float64")


def test_a_list_may_change_while_it_is_read():
    xs = []

    class Meddler:
        def __dlpack__(self, **options):
            xs.clear()
            return X.__dlpack__(**options)

    xs += [Meddler(), np.full((2, 3), 2.0)]
    dsts = [np.zeros((2, 3)), np.zeros((2, 3))]
    rs.foreach_copy(dsts, xs)
    assert [dst.mean() for dst in dsts] == [1, 2]


@pytest.mark.parametrize("flaw", ["\udc80", "\0"], ids=["surrogate", "null"])
@pytest.mark.parametrize(
    "call",
    [
        lambda flaw: rs.permute_copy(X, (1, 0), dtype=f"float32{flaw}x"),
        lambda flaw: rs.Plan(X, (1, 0), strategy=f"auto{flaw}"),
        lambda flaw: rs.Plan(X, (1, 0)).explain(f"cpu{flaw}"),
        lambda flaw: rs.permute_copy(X, type("Odd", (), {"__repr__": lambda _: flaw})()),
    ],
)
def test_text_that_is_no_c_string(call, flaw):
    with pytest.raises((TypeError, ValueError)):
        call(flaw)


def test_a_released_buffer_is_named():
    with memoryview(X) as released:
        pass
    with refusal(ValueError, "xs[1]", "released"):
        rs.batched_permute([X, released], (1, 0))
