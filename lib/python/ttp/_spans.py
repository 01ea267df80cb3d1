"""Finds the bytes of a buffer or a tensor, and keeps them where they are."""

import ctypes
import enum
import re
import sys
from ctypes import c_int, c_ssize_t, c_void_p
from typing import Any


class Type(enum.IntEnum):
    """What a collective can reduce."""

    INT32 = 0
    INT64 = 1
    FP16 = 2
    BF16 = 3
    FP32 = 4
    FP64 = 5


class _PyBuffer(ctypes.Structure):
    """Py_buffer, whose layout is part of Python's stable ABI."""

    _fields_ = [("buf", c_void_p), ("obj", c_void_p), ("len", c_ssize_t), ("itemsize", c_ssize_t),
                ("readonly", c_int), ("ndim", c_int), ("format", c_void_p), ("shape", c_void_p),
                ("strides", c_void_p), ("suboffsets", c_void_p), ("internal", c_void_p)]


_get_buffer = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_void_p, c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi))
_release_buffer = ctypes.PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", ctypes.pythonapi))

_NATIVE = "@=" + ("<" if sys.byteorder == "little" else ">!")
_FORMATS = {("e", 2): Type.FP16, ("f", 4): Type.FP32, ("d", 8): Type.FP64,
            **{(code, 4): Type.INT32 for code in "iln"},
            **{(code, 8): Type.INT64 for code in "lqn"}}
_TENSOR_TYPES = {"torch.int32": Type.INT32, "torch.int64": Type.INT64, "torch.float16": Type.FP16,
                 "torch.bfloat16": Type.BF16, "torch.float32": Type.FP32,
                 "torch.float64": Type.FP64}
_NOT_HOST_MEMORY = "only host memory can be used, and this is on {}; copy it to the CPU first"


def _view_of_tensor(torch: Any, tensor: Any) -> memoryview:
    if tensor.device.type != "cpu":
        raise BufferError(_NOT_HOST_MEMORY.format(f"the device {tensor.device}"))
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_conj() or tensor.is_neg():
        raise BufferError("the values of a sparse, quantized or lazily conjugated tensor are not "
                          "its bytes; use a plain dense one")
    if not tensor.is_contiguous():
        raise BufferError("the tensor is not contiguous; use its contiguous()")
    if not tensor.numel():
        return memoryview(bytearray())
    # Unlike data_ptr(), numpy() stops resize_() from freeing the memory under us.
    return memoryview(tensor.detach().as_strided([tensor.numel()], [1]).view(torch.uint8).numpy())


def _view_of_buffer(data: Any) -> memoryview:
    try:
        view = memoryview(data)
    except TypeError:
        if hasattr(data, "__cuda_array_interface__"):
            raise BufferError(_NOT_HOST_MEMORY.format("a GPU")) from None
        raise TypeError("the data must be bytes, an array, a tensor or another buffer, not "
                        f"{type(data).__name__}") from None
    # The names of a record's fields stand between colons.
    if "O" in view.format and "O" in re.sub(":[^:]*:", "", view.format):
        raise TypeError("the buffer holds references to Python objects; serialize them first")
    if not view.c_contiguous:
        raise BufferError("the buffer is not C-contiguous; use a contiguous copy, such as "
                          "numpy.ascontiguousarray() makes")
    return view


def _address_of(view: memoryview) -> int:
    if not view.nbytes:
        return 0
    if not view.readonly:
        return ctypes.addressof(ctypes.c_char.from_buffer(view))
    buffer = _PyBuffer()
    try:
        _get_buffer(view, ctypes.byref(buffer), 0)
        return int(buffer.buf)
    finally:
        _release_buffer(ctypes.byref(buffer))


class Span:
    """While it lives, the memory at `address` can be neither freed nor resized."""

    __slots__ = "_view", "_dtype", "address", "size"

    def __init__(self, data: object, writing: bool = False) -> None:
        # Whoever has a tensor has imported PyTorch.
        torch = sys.modules.get("torch")
        tensor: Any = data if isinstance(data, getattr(torch, "Tensor", ())) else None
        self._view = _view_of_buffer(data) if tensor is None else _view_of_tensor(torch, tensor)
        self._dtype = None if tensor is None else str(tensor.dtype)
        if writing and self._view.readonly:
            raise BufferError(f"the {type(data).__name__} is read-only, and this call writes to "
                              "it; use a bytearray or a writable array")
        self.address = _address_of(self._view)
        self.size = self._view.nbytes

    def element_type(self) -> Type:
        view = self._view
        found = (_TENSOR_TYPES.get(self._dtype) if self._dtype else
                 _FORMATS.get((view.format.lstrip(_NATIVE), view.itemsize)))
        if found is None:
            raise TypeError(f"cannot reduce elements of {self._dtype or repr(view.format)}; use "
                            "int32, int64, float16, bfloat16, float32 or float64 in this host's "
                            "byte order, or say with dtype= what the bytes are")
        return found
