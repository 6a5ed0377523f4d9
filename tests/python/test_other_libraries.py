"""The arrays of other libraries, and ours in their hands."""

import numpy as np
import pytest

import restride as rs


def test_units_and_masks_are_never_dropped():
    units = pytest.importorskip("astropy.units", reason="`make test-python` installs astropy")
    from astropy.utils.masked import Masked

    metres, kilometres = [1, 2] * units.m, [3, 4] * units.km
    for call in (
        lambda: rs.foreach_copy([metres], [kilometres]),
        lambda: rs.foreach_copy([metres], [np.ones(2)]),
        lambda: rs.rearrange([metres, kilometres], "n i -> (n i)"),
        lambda: rs.permute_copy(Masked([1, 2], mask=[True, False])),
        lambda: rs.asarray(metres),
    ):
        with pytest.raises(TypeError, match=r"np\.asarray"):
            call()
    assert metres.value.tolist() == [1, 2]


def test_a_subclass_that_only_adds_methods_is_an_array(tmp_path):
    mapped = np.memmap(tmp_path / "file", np.int8, "w+", shape=2)
    records = np.rec.array([(1, 2.0)])
    rs.foreach_copy([mapped], [np.array([1, 2])])
    assert [y.tolist() for y in rs.batched_permute([mapped, records])] == [[1, 2], [(1, 2.0)]]


def test_jax_is_read_and_never_written():
    jnp = pytest.importorskip("jax.numpy", reason="`make test-python` installs JAX")
    x = jnp.arange(6.0).reshape(2, 3)
    for write in (
        lambda: rs.foreach_copy([x], [np.ones(3)]),
        lambda: rs.foreach_copy([rs.asarray(x)], [np.ones(3)]),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()
    y = rs.permute_copy(x, (1, 0), dtype="bfloat16")
    for back in (jnp.asarray(y), jnp.array(y), jnp.from_dlpack(y)):
        assert back.dtype == jnp.bfloat16 and back.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_an_old_producer_is_written_unless_its_memory_is_read_only():
    class Old:
        def __init__(self, writable):
            self.memory, self.writable = np.zeros(3), writable

        def __dlpack__(self, stream=None):
            return self.memory.__dlpack__()

        def __array__(self, dtype=None, copy=None):
            view = self.memory.view()
            view.flags.writeable = self.writable
            return view

    plain, frozen = Old(True), Old(False)
    rs.foreach_copy([plain], [np.ones(3)])
    with pytest.raises(ValueError, match="read-only"):
        rs.foreach_copy([frozen], [np.ones(3)])
    assert plain.memory.all() and not frozen.memory.any()


def test_a_pillow_image_is_a_source():
    image = pytest.importorskip("PIL.Image", reason="`make test-python` installs Pillow")
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    (y,) = rs.batched_permute([image.fromarray(pixels)], (2, 0, 1), dtype="float32")
    assert type(y) is np.ndarray and np.array_equal(y, pixels.transpose(2, 0, 1))


@pytest.mark.parametrize("protocol", ["__array__", "__array_interface__", "__array_struct__"])
def test_what_numpy_can_read_is_a_source_only(protocol):
    x = np.arange(6).reshape(2, 3)
    like = type("Like", (), {protocol: property(lambda self: getattr(x, protocol))})()
    assert np.array_equal(rs.rearrange(like, "a b -> b a"), x.T)
    with pytest.raises(ValueError, match="read-only"):
        rs.foreach_copy([like], [x + 1])


@pytest.mark.parametrize(
    "x",
    [
        np.array([[1, 2**40]], ">M8[s]"),
        np.array([[(1.5, 2), (-3, 2**20)]], ">f4,>i4"),
        np.array([["ab", "c"]], ">U2"),
    ],
)
def test_plain_data_changes_its_byte_order(x):
    native = x.dtype.newbyteorder("=")
    a, b, c = (np.zeros((2, 1), native) for _ in range(3))
    rs.foreach_copy([a, a], [x.T, x.T])
    rs.Plan(x, (1, 0), out=b).bind(x, b)()
    rs.rearrange(x, "a b -> b a", out=c)
    for y in (
        a,
        b,
        c,
        rs.permute_copy(x, (1, 0), dtype=native),
        rs.Plan(x, (1, 0), dtype=native)(x),
    ):
        assert y.dtype == native and y.tolist() == x.T.tolist()


def test_numpy_takes_a_tensor():
    t, a = rs.asarray(np.float32([1, 2])), np.zeros(2)
    a[...] = t
    assert a.tolist() == np.asarray(t, dtype="f8").tolist() == [1, 2]
    assert np.result_type(t) == np.dtype(t.dtype) == np.float32
    assert np.concatenate([t, a]).tolist() == [1, 2, 1, 2] and np.mean(t) == 1.5
    assert t.dtype == "float32" and isinstance(t.dtype, str)
