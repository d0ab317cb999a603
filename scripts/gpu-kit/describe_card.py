"""Prints cuDNN's own description of the first GPU, which deviceless queries take in its place."""

import ctypes

# From cudnn_graph.h.
DEVICE_PROPERTIES, DEVICE_ID, JSON_REPRESENTATION, TYPE_INT32, TYPE_CHAR = 38, 2700, 2702, 23, 24


def description() -> str:
    cudnn, card = ctypes.CDLL("libcudnn.so.9"), ctypes.c_void_p()
    first_gpu, one = ctypes.c_int32(0), ctypes.c_int64(1)
    text, room, length = ctypes.create_string_buffer(4096), ctypes.c_int64(4096), ctypes.c_int64()
    status = (
        cudnn.cudnnBackendCreateDescriptor(DEVICE_PROPERTIES, ctypes.byref(card))
        or cudnn.cudnnBackendSetAttribute(card, DEVICE_ID, TYPE_INT32, one, ctypes.byref(first_gpu))
        or cudnn.cudnnBackendFinalize(card)
        or cudnn.cudnnBackendGetAttribute(
            card, JSON_REPRESENTATION, TYPE_CHAR, room, ctypes.byref(length), text
        )
    )
    if status != 0:
        raise SystemExit(f"cuDNN gave the status {status}.")
    return text.value.decode()


if __name__ == "__main__":
    print(description())
