import pytest

from tests.support.input_files import TABLE_SUFFIXES


@pytest.fixture(params=TABLE_SUFFIXES)
def table_path(request, tmp_path):
    """The path of a table that does not exist yet, once for each table format."""
    return tmp_path / f"data.{request.param}"
