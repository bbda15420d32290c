"""An installed Muster, and the test's plugins built against it."""

import dataclasses
import pathlib
import re
import subprocess

INPUTS = pathlib.Path(__file__).parents[1] / "released/1/upgrade"


@dataclasses.dataclass(frozen=True)
class Installation:
    program: pathlib.Path
    plugins: pathlib.Path | None = None  # the folder of gate.so, and for release 1 of steps.so


def install(built_program, folder, inputs=INPUTS):
    """Installs the build that has BUILD/bin/muster into `folder`, and builds the plugins as a user would."""
    build = pathlib.Path(built_program).resolve().parents[1]
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE))
    prefix, plugins = folder / "prefix", folder / "plugins"

    def cmake(*arguments):
        ran = subprocess.run([cache["CMAKE_COMMAND"], *arguments], capture_output=True, text=True, timeout=600)
        assert ran.returncode == 0, ran.stdout + ran.stderr

    cmake("--install", build, "--prefix", prefix)
    tools = [f"-D{key}={cache[key]}" for key in ["CMAKE_GENERATOR", "CMAKE_MAKE_PROGRAM", "CMAKE_CXX_COMPILER"]]
    cmake("-S", inputs / "plugins", "-B", plugins, f"-DCMAKE_PREFIX_PATH={prefix}", *tools)
    cmake("--build", plugins)
    return Installation(prefix / "bin/muster", plugins)
