import pytest

from patray.artifacts import Location, claim_folder, read_manifest, write_manifest
from patray.errors import PatrayError, UsageError


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    file = Location.of(tmp_path / "a.json")
    file.write_json("old")

    def write_half():
        with file.writing() as draft:
            draft.write_text('"ne')
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert file.read_json() == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def test_only_an_empty_folder_or_one_of_the_same_kind_is_claimed(tmp_path):
    folder = Location.of(tmp_path)
    (folder / "mine/notes.txt").write_bytes(b"")
    with pytest.raises(UsageError, match="did not write"):
        claim_folder(folder / "mine", "run", 1)
    assert claim_folder(folder / "new", "run", 1) == claim_folder(folder / "new", "run", 1)
    with pytest.raises(UsageError, match="run folder, not a model folder"):
        claim_folder(folder / "new", "model", 1)
    write_manifest(folder / "new", "run", 2)
    with pytest.raises(PatrayError, match="newer patray"):
        read_manifest(folder / "new", "run", 1)


def test_a_uri_is_shown_without_its_secrets():
    location = Location.of("s3://key:secret@bucket/runs/?endpoint_override=127.0.0.1:1") / "a"
    assert (str(location), repr(location), location.path) == ("s3://bucket/runs/a",) * 2 + ("bucket/runs/a",)


def test_an_address_keeps_the_server_and_drops_the_secrets():
    location = Location.of("s3://key:secret@bucket/runs?endpoint_override=127.0.0.1:1&scheme=http&sig=secret")
    assert location.address == "s3://bucket/runs?endpoint_override=127.0.0.1:1&scheme=http"


def test_in_a_ray_job_relative_outputs_leave_the_temporary_copy(tmp_path, monkeypatch):
    upload = tmp_path / "working_dir_files/_ray_pkg_1"
    upload.mkdir(parents=True)
    (upload / "patray.toml").touch()
    monkeypatch.chdir(upload)
    monkeypatch.setenv("PATRAY_STORAGE", str(tmp_path / "storage"))
    assert Location.of("patray.toml").path == str(upload / "patray.toml")
    assert Location.output("patray.toml").path == str(tmp_path / "storage/patray.toml")
    assert Location.of("corpus").path == str(tmp_path / "storage/corpus")
