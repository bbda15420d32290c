import pathlib
import sys

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / folder) for folder in ["interop", "operations", "upgrade"]]

pytest_plugins = ["shared_fixtures", "rig_fixtures"]
