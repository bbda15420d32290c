"""Fails unless a wheel is under 60 MB, and runs on the glibc that its name promises: check_wheel.py FILE"""

import re
import subprocess
import sys
from pathlib import Path

MOST_BYTES = 60_000_000


def glibc_of(text: str) -> int:
    """The minor version in the first manylinux tag. A wheel that fits no such tag needs more than any."""
    tag = re.search(r"manylinux_2_(\d+)", text)
    return int(tag[1]) if tag else sys.maxsize


def main() -> int:
    wheel = Path(sys.argv[1])
    shown = subprocess.run(
        [sys.executable, "-m", "auditwheel", "show", wheel], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    verdict = re.search(r'platform\s+tag:\s+"(\w+)"', shown)
    print(f"{wheel.stat().st_size / 1e6:.1f} MB; auditwheel finds it fit for {verdict[1] if verdict else 'nothing'}")
    if verdict is None or glibc_of(verdict[1]) > glibc_of(wheel.name):
        print(shown)
        return 1
    return int(wheel.stat().st_size >= MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main())
