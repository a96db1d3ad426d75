import errno
import os
import stat

import pytest

from robustgraph import InputError
from robustgraph.files import replacing, write_text


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o400, 0o666])
def test_a_replaced_file_keeps_its_permissions_and_is_private_meanwhile(tmp_path, wanted):
    write_text(path := tmp_path / "file", "old")
    path.chmod(wanted)
    with replacing(path) as temporary:
        assert mode(temporary) == 0o600
        temporary.write_text("new")
        assert (mode(temporary), path.read_text()) == (0o600, "old")
    assert (mode(path), path.read_text()) == (wanted, "new")


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    write_text(tmp_path / "ours", "")
    (tmp_path / "usual").write_text("")
    assert mode(tmp_path / "ours") == mode(tmp_path / "usual")


def test_a_groups_rights_never_pass_to_another_group(tmp_path, monkeypatch):
    write_text(path := tmp_path / "file", "old")
    others = [12345] if os.geteuid() == 0 else sorted(set(os.getgroups()) - {path.stat().st_gid})
    if not others:
        pytest.skip("needs a second group")
    os.chown(path, -1, others[0])
    path.chmod(0o640)
    write_text(path, "new")
    assert (path.stat().st_gid, mode(path)) == (others[0], 0o640)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    write_text(path, "newer")
    assert mode(path) == 0o600


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path):
    write_text(path := tmp_path / "file", "old")
    with pytest.raises(InputError) as caught, replacing(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(caught.value) == f"Cannot write {path}: No space left on device."
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    with pytest.raises(InputError, match=r"Cannot write .*file.below"):
        write_text(path / "below", "")


def test_an_error_about_another_file_is_not_blamed_on_the_write(tmp_path):
    with pytest.raises(FileNotFoundError, match="input"), replacing(tmp_path / "file"):
        (tmp_path / "input").read_text()
    assert not list(tmp_path.iterdir())
