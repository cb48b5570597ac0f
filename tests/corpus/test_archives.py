import bz2
import gzip
import io
import random
import tarfile

import py7zr
import pytest

from patray.corpus import limits, sources
from patray.errors import PatrayError, UsageError
from tests.corpus.documents import field, uspto, weekly, zipped

FILES = {f"EP/{n}/{n}.xml": uspto(f"0700000{n}").encode() for n in range(6)}
IDS = [f"US700000{n}" for n in range(6)]


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def seven_zipped(members, **options):
    with py7zr.SevenZipFile(buffer := io.BytesIO(), "w", **options) as archive:
        for name, content in members.items():
            archive.writestr(content, name)
    return buffer.getvalue()


PACKED = {
    "a.zip": lambda: zipped(FILES | {"__MACOSX/._a.xml": b"x"}),
    "a.tgz": lambda: gzip.compress(tarred(FILES)),
    "a.7z": lambda: seven_zipped(FILES),
    "a.xml.bz2": lambda: bz2.compress(weekly(6).encode()),
    "a.tar": lambda: tarred({"inner.zip": zipped(FILES)}),
    "a.xml": lambda: weekly(6),
}


@pytest.mark.parametrize("name", PACKED)
@pytest.mark.parametrize("chunk_bytes", [sources.CHUNK_BYTES, 100])
def test_archives_whole_and_in_shares(run, write, monkeypatch, name, chunk_bytes):
    monkeypatch.setattr(sources, "CHUNK_BYTES", chunk_bytes)
    done = run(write(name, PACKED[name]()))
    assert (list(done.rows), done.result.records) == (IDS, 6)


def test_volumes(run, write):
    data = seven_zipped(FILES)
    size = len(data) // 3 + 1
    volumes = [write(f"clef.7z.00{n + 1}", data[n * size : (n + 1) * size]) for n in range(3)]
    for inputs in [volumes, volumes[:1], [volumes[0].parent]]:
        assert run(*inputs).result.records == 6
    volumes[1].unlink()
    with pytest.raises(PatrayError, match="lacks a volume"):
        run(volumes[0].parent)


def test_folders_and_globs(run, write):
    for name, content in FILES.items():
        write(name, content)
    folder = write(".DS_Store", b"\0").parent
    assert run(folder, folder / "EP" / "0").result.records == 6
    assert list(run(f"{folder}/**/[12].xml").rows) == IDS[1:3]
    assert list(run(f"{folder}/E?/3").rows) == IDS[3:4]
    assert list(run(write("[draft] a.xml", uspto())).rows) == IDS[1:2]
    with pytest.raises(UsageError, match="no file matches"):
        run(f"{folder}/*.csv")


def test_a_cut_download_keeps_what_came_before_the_cut(run, write):
    rng = random.Random(0)
    documents = [
        uspto(f"0{7_000_000 + n}", body=field("abstract", rng.randbytes(999).hex())) for n in range(100)
    ]
    data = gzip.compress("".join(documents).encode())
    done = run(write("a.xml.gz", data[: len(data) // 2]))
    assert 40 < len(done.rows) < 51
    assert done.reasons == ["damaged file"]


@pytest.mark.parametrize("pack", [zipped, seven_zipped, lambda members: gzip.compress(tarred(members))])
def test_expansion_is_limited(run, write, monkeypatch, pack):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 100_000)
    with pytest.raises(PatrayError, match="archive expands too far"):
        run(write("a.bin", pack({"a.xml": b"<a>" + b" " * 5_000_000})))


def test_nesting_is_limited(run, write):
    data = uspto()
    for _ in range(limits.ARCHIVE_DEPTH + 1):
        data = zipped({"a.zip": data})
    with pytest.raises(PatrayError, match="nested too deeply"):
        run(write("a.zip", data))


def test_an_encrypted_archive_is_named(run, write):
    with pytest.raises(PatrayError, match="password"):
        run(write("a.7z", seven_zipped(FILES, password="x")))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_nothing_is_unpacked(run, write, tmp_path, pack):
    file = write(
        "a.bin", pack({"../out.xml": uspto().encode(), f"{tmp_path}/b.xml": uspto("07000002").encode()})
    )
    assert len(run(file).rows) == 2
    assert not list(tmp_path.rglob("*.xml"))
