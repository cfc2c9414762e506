#!/usr/bin/env python3
"""For each PDF in some folders: the share of pdftotext's words that edgeward finds, and both times.

docs/performance.md has the method.
"""

import argparse
import re
import statistics
import subprocess
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path

from client import median


def words(text):
    """Line-end hyphens are joined, as pdftotext does. Each CJK character is a word."""
    text = re.sub(r"-[ \t]*\n\s*", "", unicodedata.normalize("NFKC", text).casefold())
    return Counter(re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text))


def output(command, **options):
    done = subprocess.run(command, capture_output=True, check=False, **options)
    return done.stdout.decode(errors="replace")


def compare(folders, extract):
    shares, ratios = [], []
    for path in sorted(path for folder in folders for path in folder.rglob("*.pdf")):
        poppler = partial(output, ["pdftotext", path, "-"])
        if wanted := words(poppler()):
            shares.append((wanted & words(extract(path))).total() / wanted.total())
            ratios.append(median(poppler, 5) / median(partial(extract, path), 5))
            print(f"{shares[-1]:6.1%} of {wanted.total():6} words, {ratios[-1]:.2f}x {path}")
    good = sum(share >= 0.9 for share in shares)
    print(f"{good} of {len(shares)} files at 90% or more; mean {sum(shares) / len(shares):.1%}")
    print(
        f"Speed from {min(ratios):.2f}x to {max(ratios):.2f}x; median {statistics.median(ratios):.2f}x"
    )


def by_edgeward(binary, path):
    with path.open("rb") as file:
        text = output([binary, "document-text"], stdin=file)
    return re.sub(r"(?m)^(--- Page .* ---|\[(This page|This file|Some characters).*\])$", "", text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    given = parser.parse_args()
    compare(given.folders, lambda path: by_edgeward(given.binary.resolve(), path))
