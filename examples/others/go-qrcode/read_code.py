"""Has the program draw a text as a QR code, and decodes that. Up to seven small letters fit the smallest code."""

import subprocess
import sys

SIZE = 21
TIMING = 6  # the row, and the column, of alternating modules
MASKS = (
    lambda y, x: (y + x) % 2,
    lambda y, x: y % 2,
    lambda y, x: x % 3,
    lambda y, x: (y + x) % 3,
    lambda y, x: (y // 2 + x // 3) % 2,
    lambda y, x: y * x % 2 + y * x % 3,
    lambda y, x: (y * x % 2 + y * x % 3) % 2,
    lambda y, x: ((y + x) % 2 + y * x % 3) % 2,
)


def holds_data(y, x):
    is_finder = (y < 9 and (x < 9 or x >= SIZE - 8)) or (y >= SIZE - 8 and x < 9)
    return not is_finder and y != TIMING


def data_bits(dark):
    """In pairs of columns from the right, up and down by turns."""
    mask = MASKS[(dark[8][2] * 4 + dark[8][3] * 2 + dark[8][4]) ^ 0b101]
    for turn, right in enumerate((20, 18, 16, 14, 12, 10, 8, 5, 3, 1)):
        for y in range(SIZE) if turn % 2 else reversed(range(SIZE)):
            for x in (right, right - 1):
                if holds_data(y, x):
                    yield str(dark[y][x] ^ (mask(y, x) == 0))


program, text = sys.argv[1:]
drawn = subprocess.run([program, "-t", "-d", text], check=True, capture_output=True, encoding="utf-8").stdout
bits = "".join(data_bits([[int(mark == " ") for mark in line[::2]] for line in drawn.splitlines()]))
assert bits[:4] == "0100", "not in byte mode"
length = int(bits[4:12], 2)
print("reads:", bytes(int(bits[12 + 8 * index :][:8], 2) for index in range(length)).decode())
