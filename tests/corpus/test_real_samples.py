import re

import pytest

from patray.errors import PatrayError


@pytest.fixture
def samples(shared_data):
    def samples(folder):
        files = (shared_data / "formats" / folder).rglob("*")
        return sorted(file for file in files if file.is_file() and file.name != "SOURCE.txt")

    return samples


@pytest.mark.parametrize(
    ("folder", "patents", "skipped"),
    [
        ("uspto-grant", 26, {"not a patent": 2}),
        ("uspto-application", 12, {}),
        ("epo", 15, {}),
        ("clef-ip", 15, {"no headings": 1}),  # The prior-art judgements
        ("uspto-70k", 30, {}),
        ("lens", 74, {}),
        ("espacenet", 30, {}),
        ("patentsview", 1, {}),
        ("google-patents", 24_568, {}),
    ],
)
def test_every_sample_gives_its_patents(run, samples, folder, patents, skipped):
    done = run(*samples(folder), language="any")
    assert (done.result.patents, done.result.skip_reasons) == (patents, skipped)
    assert all("Windows-1252" in note for note in done.result.notes)
    for id, row in done.rows.items():
        assert re.fullmatch(r"[A-Z]{2,4}\d+", id)
        assert row["title"]
        assert row["date"] or folder == "uspto-70k"
        text = "\n".join(filter(None, [row["abstract"], row["claims"], row["description"]]))
        assert not re.search(r"  |\n\n|\xad|</\w+>|&#|Matrixware|^\d+\. \(canceled\)$", text, re.MULTILINE)


def test_formats_before_2005_are_refused_by_name(run, samples):
    for file in samples("uspto-pre2005"):
        with pytest.raises(PatrayError, match="USPTO format from before 2005"):
            run(file)


def test_known_values(run, samples):
    folders = ["uspto-grant", "epo", "clef-ip", "lens", "espacenet"]
    rows = run(*(file for folder in folders for file in samples(folder))).rows
    assert rows["US10000000"]["title"] == "Coherent LADAR using intra-pixel quadrature detection"
    assert (rows["USD701016"]["ipc"], rows["USD701016"]["split"]) == ([], None)
    assert "C07C249/00" in [row["main_ipc"] for id, row in rows.items() if id.startswith("US")]
    assert rows["EP3383757"]["claims"].startswith("A container-closure system comprising: a container (1)")
    assert rows["EP0050001"]["ipc"] == ["A63B21/055", "A63B69/00", "A63B69/36"]
    assert "club engaging member (3)" in rows["EP0050001"]["abstract"]
    assert rows["EP1010180"]["claims"].startswith("An electrically addressable")
    assert rows["DE102014219223"]["date"] == "2015-04-02"
    assert rows["EP2525365"]["cpc"] == ["G21C3/332", "G21C3/34", "G21C3/3566", "Y02E30/30"]


def test_detailed_descriptions_are_the_end_of_whole_ones(run, samples):
    files = samples("uspto-grant") + samples("uspto-application")
    whole, detailed = run(*files).rows, run(*files, description="detailed").rows
    parts = {id: row["description"] for id, row in detailed.items() if row["description"]}
    assert len(parts) == 33
    assert all(whole[id]["description"].find(part) > 0 for id, part in parts.items())
