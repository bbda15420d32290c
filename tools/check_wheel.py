"""Fails unless a wheel is under 60 MB, and needs only the glibc that its name promises: check_wheel.py FILE

auditwheel cannot tell that. It takes libstdc++ and zlib for the system's, though the wheel's program loads its own.
"""

import io
import re
import sys
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

MOST_BYTES = 60_000_000
GLIBC = re.compile(r"ld-linux-.*|lib(c|m|dl|rt|pthread|resolv|util)\.so\.\d")


def needs_of(content: bytes) -> set[str]:
    """The libraries that an ELF file loads, and the versions of symbols that it takes from them."""
    elf = ELFFile(io.BytesIO(content))
    needs = {tag.needed for section in elf.iter_sections("SHT_DYNAMIC") for tag in section.iter_tags("DT_NEEDED")}
    for section in elf.iter_sections("SHT_GNU_verneed"):
        needs |= {version.name for _, versions in section.iter_versions() for version in versions}
    return needs


def main() -> int:
    wheel = Path(sys.argv[1])
    with zipfile.ZipFile(wheel) as archive:
        carried = {Path(name).name for name in archive.namelist()}
        contents = map(archive.read, archive.namelist())
        needs = {need for content in contents if content.startswith(b"\x7fELF") for need in needs_of(content)}
    lacking = sorted(need for need in needs - carried if ".so" in need and not GLIBC.fullmatch(need))
    needed = max(int(minor) for minor in re.findall(r"\bGLIBC_2\.(\d+)", " ".join(needs)))
    promised = int(re.findall(r"manylinux_2_(\d+)", wheel.name)[0])
    size = wheel.stat().st_size
    print(f"The wheel has {size / 1e6:.1f} MB. From the system it needs", ", ".join([f"glibc 2.{needed}", *lacking]))
    return int(size >= MOST_BYTES or needed > promised or bool(lacking))


if __name__ == "__main__":
    sys.exit(main())
