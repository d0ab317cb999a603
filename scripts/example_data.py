"""Derives the data of configs/table.yaml and configs/image-folder.yaml from Fashion-MNIST.

It goes to build/example-data. Only Python's own library is needed.
"""

import csv
import gzip
import struct
import zlib
from pathlib import Path

SOURCE = Path("/usr/share/datasets/fashion-mnist")
OUTPUT = Path(__file__).resolve().parents[1] / "build/example-data"
CLASSES = [
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]
SIDE, CELL, SAMPLES = 28, 4, 5000


def png(rows: list[bytes]) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIB4x", SIDE, SIDE, 8)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def main() -> None:
    pixels = gzip.decompress((SOURCE / "t10k-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((SOURCE / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    corners = [(y, x) for y in range(0, SIDE, CELL) for x in range(0, SIDE, CELL)]
    table: list[list[object]] = [[*(f"ink_{y}_{x}" for y, x in corners), "garment"]]
    for name in CLASSES:
        (OUTPUT / "garments" / name).mkdir(parents=True, exist_ok=True)
    for i, label in enumerate(labels[:SAMPLES]):
        rows = [pixels[(i * SIDE + y) * SIDE : (i * SIDE + y + 1) * SIDE] for y in range(SIDE)]
        (OUTPUT / "garments" / CLASSES[label] / f"{i:04}.png").write_bytes(png(rows))
        ink = [sum(sum(row[x : x + CELL]) for row in rows[y : y + CELL]) for y, x in corners]
        table.append([*ink, CLASSES[label]])
    with (OUTPUT / "garments.csv").open("w", newline="") as file:
        csv.writer(file).writerows(table)


if __name__ == "__main__":
    main()
