"""Every class's probability at every pixel, as a compressed NumPy archive."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from segcore.inference.prediction import Prediction

_ZIP_VERSION, _DEFLATED, _FIRST_OF_1980 = 20, 8, 0x21


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    classes = prediction.manifest.output_classes
    return _npz(
        probabilities=prediction.probabilities,
        ids=np.array([info.id for info in classes], np.uint8),
        names=np.array([info.name for info in classes]),
    )


def _npz(**arrays: NDArray[Any]) -> bytes:
    """What `numpy.savez_compressed` writes, but deflated by ISA-L, which `zipfile` cannot be told to use."""
    archive, directory = io.BytesIO(), io.BytesIO()
    for key, array in arrays.items():
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
        deflater = isal_zlib.compressobj(1, wbits=-15)
        packed = deflater.compress(header.getvalue()) + deflater.compress(array.data) + deflater.flush()
        checksum = isal_zlib.crc32(array.data, isal_zlib.crc32(header.getvalue()))
        name = f"{key}.npy".encode()
        sizes = len(packed), header.tell() + array.nbytes, len(name), 0
        entry = struct.pack("<5H3I2H", _ZIP_VERSION, 0, _DEFLATED, 0, _FIRST_OF_1980, checksum, *sizes)
        directory.write(struct.pack("<4sH26s10xI", b"PK\1\2", _ZIP_VERSION, entry, archive.tell()) + name)
        archive.writelines([b"PK\3\4", entry, name, packed])
    end = struct.pack("<4s4x2H2I2x", b"PK\5\6", len(arrays), len(arrays), directory.tell(), archive.tell())
    archive.writelines([directory.getvalue(), end])
    return archive.getvalue()
