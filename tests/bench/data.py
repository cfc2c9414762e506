"""The files that the benchmark works on. They are made once, from a fixed seed."""

import random
import shutil
import struct
import zlib

RARE_WORD = "quizzically"
MARKER = ".edgeward-bench"


class Data:
    def __init__(self, root, scale):
        self.root, self.tree, self.small = root, root / "tree", root / "small.txt"
        self.folders, self.files = round(11_700 * scale), round(164_000 * scale)
        # Seven files, spread over the tree, hold the rare word and have "needle" in their names.
        self.needles = range(self.files // 14, self.files, self.files // 7)
        marker = root / MARKER
        if root.exists() and any(root.iterdir()) and not marker.exists():
            raise SystemExit(f"{root} holds other files; name an empty folder with --data")
        if not (marker.exists() and marker.read_text() == str(self.files)):
            shutil.rmtree(root, ignore_errors=True)
            self.tree.mkdir(parents=True)
            marker.write_text("unfinished")
            self.make()
            marker.write_text(str(self.files))

    def make(self):
        chance = random.Random(1)
        words = ["".join(chance.choices("abcdefghiklmnoprstuv", k=7)) for _ in range(5_000)]
        lines = [" ".join(chance.choices(words, k=8)) + "\n" for _ in range(5_000)]
        folders = [(self.tree, 0)]
        while len(folders) <= self.folders:
            parent, depth = chance.choice(folders)
            if depth < 8:
                folders.append((parent / f"{chance.choice(words)}{len(folders)}", depth + 1))
                folders[-1][0].mkdir()
        for number in range(self.files):
            text = "".join(chance.choices(lines, k=chance.randint(1, 30)))
            name = chance.choice(words)
            if number in self.needles:
                name, text = "needle", f"{text}{RARE_WORD} {number}\n"
            ending = chance.choice(["rs", "py", "js", "md"])
            (chance.choice(folders)[0] / f"{name}-{number}.{ending}").write_text(text)
        self.small.write_text("".join(lines[:64]))


def numbered_lines(size):
    return "".join(f"line {number:09d} {'x' * 48}\n" for number in range(size // 64))


def photo(width, height):
    """A PNG of noise, which is as hard to shrink as a photograph."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    chance = random.Random(1)
    rows = b"".join(b"\0" + chance.randbytes(width * 3) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 1)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks
