import pytest

from tests.generated import FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_generated_file_is_not_stale(path):
    assert path.read_text(encoding="utf-8") == FILES[path](), "Run `make generate`."
