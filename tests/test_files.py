"""The lock of a folder's one writer."""

import errno
import fcntl
import os
import socket

import pytest

from rft import files
from rft.errors import UserError


def hold(lock_file):
    return files.sole_writer(lock_file, "taken", "out")


@pytest.fixture
def no_flock(monkeypatch):
    """As on Lustre without its `flock` option."""

    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(files, "_LEASE_SECONDS", 0.6)


@pytest.mark.parametrize("has_flock", [True, False])
def test_a_second_writer_is_refused_until_the_first_is_done(tmp_path, request, has_flock):
    if not has_flock:
        request.getfixturevalue("no_flock")
    lock_file = tmp_path / ".lock"
    assert not files.is_locked(lock_file)
    assert list(tmp_path.iterdir()) == []
    with hold(lock_file):
        assert files.is_locked(lock_file)
        with pytest.raises(UserError, match="taken"), hold(lock_file):
            pass
    assert not files.is_locked(lock_file)


def test_the_lock_of_a_writer_that_was_killed_on_another_node_lapses(tmp_path, no_flock):
    with hold(tmp_path / ".lock"):
        left = {path: path.read_text().replace(socket.gethostname(), "another-node") for path in tmp_path.iterdir()}
    for path, text in left.items():
        path.write_text(text)
    with hold(tmp_path / ".lock"):
        assert files.is_locked(tmp_path / ".lock")
