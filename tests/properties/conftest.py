import pytest
from properties.harness import Bench

from periop.synthetic.congenital import write_synthetic_tables


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    tables = tmp_path_factory.mktemp("tables")
    write_synthetic_tables(tables)
    return Bench(tmp_path_factory.mktemp("files"), tables)
