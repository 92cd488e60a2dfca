import pytest

from tests.hosts.machine import Machine, install_real_programs, with_real_hosts


@pytest.fixture
def machine(tmp_path):
    return Machine.at(tmp_path)


@pytest.fixture(scope="session")
def real_programs():
    return install_real_programs()


@pytest.fixture
def real(machine, real_programs):
    with with_real_hosts(machine, real_programs):
        yield machine
