import pathlib
import sys

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "upgrade")]

pytest_plugins = ["shared_fixtures"]
