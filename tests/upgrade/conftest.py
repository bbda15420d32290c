import pytest

pytest.register_assert_rewrite("after", "new_defaults")
