"""Tensors that arrive through DLPack or the buffer protocol."""

import array
import ctypes
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from arrays import FLOATS, INTEGERS, SWAPPED, assert_same
from producers import ABSENT, LegacyProducer, Producer

import restride as rs

PLAIN = [np.dtype(bool), *INTEGERS, *FLOATS]


def read(tensor, shape, dtype):
    dst = np.zeros(shape, dtype)
    rs.foreach_copy([dst], [tensor])
    return dst


@pytest.mark.parametrize(
    ("wrap", "dtypes"), [(Producer, PLAIN), (LegacyProducer, PLAIN), (memoryview, PLAIN + SWAPPED)]
)
def test_every_dtype_is_read_and_written_in_place(wrap, dtypes):
    for dtype in dtypes:
        x = np.arange(24).reshape(4, 6).astype(dtype)[::-1, ::2]
        out = np.zeros((4, 3), dtype).T
        wrapped = wrap(out)
        assert rs.permute_copy(wrap(x), (1, 0), out=wrapped, dtype=dtype) is wrapped
        assert_same(out, x.T)
        assert_same(read(wrap(x), x.shape, complex), x.astype(complex))


@pytest.mark.skipif(not hasattr(rs, "Tensor"), reason="needs restride.Tensor")
@pytest.mark.parametrize("wrap", [Producer, LegacyProducer, memoryview])
def test_a_fresh_result_is_our_own_tensor(wrap):
    x = np.arange(6, dtype=np.int16).reshape(2, 3)
    plain, ours = rs.batched_permute([x, wrap(x)], (1, 0), dtype="float32")
    assert (type(plain), type(ours)) == (np.ndarray, rs.Tensor)
    assert_same(ours.numpy(), plain)
    blocks = rs.Plan.from_blocks([rs.Block([2], 1, 100)], [0], "int16")
    assert blocks(wrap(x)).numpy().tolist() == [0] * 100 + [1, 2]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("bfloat16", 4),
        ("float8_e4m3fn", 10),
        ("float8_e5m2", 12),
        ("float8_e4m3fnuz", 11),
        ("float8_e5m2fnuz", 13),
    ],
)
def test_dlpack_has_small_floats(name, code):
    x = np.array([1.5, -2], getattr(ml_dtypes, name))
    assert read(Producer(x.view(f"u{x.itemsize}"), code=code), 2, float).tolist() == [1.5, -2]


def test_dlpack_may_omit_strides_and_use_an_offset():
    x = np.arange(8)
    producer = Producer(x[:6].reshape(2, 3), strides=0, byte_offset=16)
    assert read(producer, (2, 3), int).tolist() == [[2, 3, 4], [5, 6, 7]]


@pytest.mark.parametrize("device_type", [3, 11])
def test_pinned_memory_is_the_cpus(device_type):
    assert read(Producer(np.ones(2), device_type=device_type), 2, int).tolist() == [1, 1]


def test_an_unknown_dlpack_dtype_moves_only_to_itself():
    src, dst = np.uint8([1, 2]), np.uint8([0, 0])
    with pytest.raises(TypeError, match="cannot be converted"):
        rs.foreach_copy([Producer(dst, code=8)], [Producer(src, code=7)])
    rs.foreach_copy([Producer(dst, code=7)], [Producer(src, code=7)])
    assert dst.tolist() == [1, 2]


def test_an_export_is_released():
    x = np.ones(3)
    before = sys.getrefcount(x)
    for wrap in (Producer, LegacyProducer, memoryview):
        read(wrap(x), 3, float)
        with pytest.raises(ValueError, match="broadcast"):
            read(wrap(x), 4, float)
    assert sys.getrefcount(x) == before


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"flags": 1}, ValueError, "read-only"),
        ({"flags": 2}, ValueError, "read-only"),
        ({"major": 2}, TypeError, "DLPack 2"),
        ({"device_type": 8}, ValueError, "metal"),
        ({"device_type": 14, "device_index": ABSENT}, ValueError, f"xpu:{ABSENT}"),
        ({"device_type": 77}, ValueError, "77"),
        ({"device_type": 4}, ValueError, "opencl:0 in another library"),
        ({"device_type": 2, "device_index": ABSENT}, ValueError, f"cuda:{ABSENT}"),
        ({"device_type": 10, "device_index": ABSENT}, ValueError, f"hip:{ABSENT}"),
        ({"rank": 65}, ValueError, "rank 65"),
        ({"rank": -1}, ValueError, "rank -1"),
        ({"bits": 4}, TypeError, "4 bits"),
        ({"data": 0}, ValueError, "null"),
    ],
)
def test_a_bad_export_is_refused(fields, error, message):
    dst = np.zeros(2)
    with pytest.raises(error, match=rf"dsts\[0\].*{message}"):
        rs.foreach_copy([Producer(dst, **fields)], [np.ones(2)])
    assert not dst.any()


def test_a_producer_may_refuse_or_misbehave():
    with pytest.raises(TypeError, match=r"srcs\[0\] cannot be shared"):
        read(Producer(np.ones(2, ">f4")), 2, float)
    with pytest.raises(TypeError, match="capsule"):
        read(SimpleNamespaceTensor(__dlpack__=lambda **_: 7), 2, float)


class SimpleNamespaceTensor(SimpleNamespace):
    """A type of its own, since a kind of tensor is remembered by type."""


@pytest.mark.parametrize(
    ("stream", "asked"),
    [
        (None, [None]),
        (0, [None]),
        (4096, [None, 4096]),
        (SimpleNamespace(cuda_stream=4096), [None, 4096]),
        (SimpleNamespace(ptr=4096), [None, 4096]),
        (SimpleNamespace(__cuda_stream__=lambda: (0, 4096)), [None, 4096]),
    ],
)
@pytest.mark.parametrize("device_type", [2, 10])
def test_a_gpu_producer_is_told_the_stream(stream, asked, device_type):
    src, dst = (Producer(np.ones(2), device_type=device_type, device_index=ABSENT) for _ in "sd")
    with pytest.raises(RuntimeError, match=r"(?i)cuda|hip"):
        rs.foreach_copy([dst], [src], stream=stream)
    assert src.streams == dst.streams == asked


def test_the_cpu_ignores_a_stream():
    src = Producer(np.ones(2))
    assert rs.permute_copy(src, [0], out=np.zeros(2), stream=4096).all()
    assert src.streams == [None]


def test_the_standard_librarys_buffers():
    matrix = (ctypes.c_int16.__ctype_be__ * 3 * 2)((1, 2, 3), (4, 5, 6))
    assert read(matrix, (2, 3), int).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read(ctypes.c_double(7), (), int) == 7
    floats, raw = array.array("f", [0, 0]), bytearray(2)
    rs.foreach_copy([floats, raw], [b"\x01\xff", np.array([3, 4])])
    assert (floats.tolist(), list(raw)) == ([1, 255], [3, 4])


def test_a_bound_buffer_cannot_move():
    raw = bytearray(2)
    run = rs.Plan(b"ab", [0]).bind(b"ab", raw)
    with pytest.raises(BufferError):
        raw.extend(bytes(1000))
    assert run() == b"ab"


def test_bad_buffers_are_refused():
    with pytest.raises(ValueError, match="read-only"):
        rs.foreach_copy([b"ab"], [b"cd"])
    for dtype in (object, "i4,i4", np.longdouble, "S3"):
        with pytest.raises(TypeError, match=r"srcs\[0\].*format"):
            read(memoryview(np.zeros(2, dtype)), 2, float)
