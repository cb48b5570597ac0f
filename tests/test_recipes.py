import pytest

from patray.errors import UsageError
from patray.recipes.recipe import SHIPPED, load_recipe


@pytest.mark.parametrize("name", SHIPPED)
def test_init_writes_a_recipe_that_means_the_same(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert cli("init", name).code == 0
    assert load_recipe("patray.toml").replace(name=name) == load_recipe(name)
    assert "exists already" in cli("init").err


def test_a_recipe_saved_on_windows_is_the_same(cli, tmp_path):
    file = tmp_path / "demo.toml"
    cli("init", "--out", file)
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(file) == load_recipe("demo")


def test_set_reads_values_with_or_without_quotes():
    changes = ["sweep.seeds=[7, 8]", "encoder.name=my/encoder", "tables.6.inputs=[abstract, claims:100]"]
    recipe = load_recipe("demo", [*changes, 'tables.7.inputs=["title"]'], corpus="patents")
    assert (recipe.sweep.seeds, recipe.encoder.name, recipe.data.corpus) == ((7, 8), "my/encoder", "patents")
    assert (recipe.tables["6"].inputs, recipe.tables["7"].inputs) == (("abstract", "claims:100"), ("title",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[data\n", "not valid TOML.*line 1"),
        ('[data]\ncorpus = "C:\\Users"', "Windows paths"),
        ("[tables.a]\ninputs = ['title']", "names no patents"),
        ("[data]\ncorpus = 'c'\n[tables.'../a']\ninputs = ['title']", "should match pattern"),
    ],
)
def test_a_wrong_recipe_names_its_fault(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_recipe(tmp_path / "r.toml")
