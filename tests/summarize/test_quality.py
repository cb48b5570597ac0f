import pytest

from patray.errors import UsageError
from patray.summarize import quality_pipeline
from patray.summarize.pipeline import summarize
from patray.summarize.quality import copied_share
from patray.summarize.quality_pipeline import summary_quality
from patray.summarize.settings import QualitySettings, SummarizeSettings
from tests import samples


@pytest.fixture
def quality(project):
    """Summarizes the claims of some rows, and gives a function that scores them."""

    def make(rows, limit=None):
        project.server.configure(tagged=False)
        samples.write_corpus(project.corpus, rows)
        settings = SummarizeSettings(backend="openai", base_url=project.server.url)
        summarize(project.corpus, project.out, settings, [("claims", "patent")], limit=limit)
        return lambda **given: summary_quality(
            project.corpus,
            project.out,
            "claims",
            "patent",
            "gpt-6-luna",
            QualitySettings(**{"bertscore_model": ""} | given),
        )

    return make


def test_figures_match_a_worked_example(quality):
    rows = [
        {"id": "a", "abstract": "The valve turns.", "claims": "turns the VALVE slowly now"},
        {"id": "b", "abstract": "A pump.", "claims": "gear"},
        {"id": "c", "abstract": None, "claims": "no abstract"},
        {"id": "d", "abstract": "No summary.", "claims": "[[refuse]]"},
    ]
    result = quality(rows)()
    assert (result["patents"], result["words_mean"], result["words_std"]) == (2, 3, pytest.approx(8**0.5))
    assert result["rouge1"] == pytest.approx((2 * 3 / 8 + 0) / 2)
    assert result["rougeL"] == pytest.approx((2 * 2 / 8 + 0) / 2)
    assert (result["bertscore_f1"], result["copied"], result["copies"]) == (None, 1, True)
    assert "copies instead of summarizing" in result["note"]


def test_only_long_runs_count_as_copied():
    source = "One, two three four five six seven eight nine ten."
    assert copied_share("one two three four five six seven eight a b c d e f g h", source) == 0.5
    assert copied_share("one two three four five six seven and eight nine ten", source) == 0
    assert copied_share("一二三四五六七八甲乙丙丁戊己庚辛", "零一二三四五六七八九") == 0.5
    assert copied_share("...", source) == 0


def test_the_sample_is_drawn_from_patents_with_summaries_and_is_cached(quality, monkeypatch):
    score = quality(samples.patents(100), limit=30)
    first = score(sample=20)
    assert (first["patents"], first["sampled"]) == (20, True)
    monkeypatch.setattr(quality_pipeline, "Scorer", None)
    assert score(sample=20) == first


def test_bertscore_is_greedy_matching_at_the_chosen_layer(tiny_encoder):
    import torch
    from transformers import AutoModel, AutoTokenizer

    from patray.summarize.bertscore import BertScorer

    model, tokenizer = AutoModel.from_pretrained(tiny_encoder), AutoTokenizer.from_pretrained(tiny_encoder)
    texts = ["forceps jaw tissue", "tablet dose of the surgical grasp incision"]
    ours, theirs = (
        model(**tokenizer(t, return_tensors="pt"), output_hidden_states=True).hidden_states[2][0]
        for t in texts
    )
    similarity = torch.cosine_similarity(ours[:, None], theirs[None], dim=-1).detach()
    precision, recall = similarity[1:-1].amax(1).mean(), similarity[:, 1:-1].amax(0).mean()
    scores = BertScorer(tiny_encoder, 2).f1([texts[0], "jaw " * 900, ""], [texts[1], "jaw " * 900, "jaw"])
    assert scores == pytest.approx([float(2 * precision * recall / (precision + recall)), 1, 0], abs=1e-5)


def test_a_layer_that_the_model_lacks_is_refused(quality, tiny_encoder):
    with pytest.raises(UsageError, match="has 4 layers"):
        quality(samples.patents(2))(bertscore_model=tiny_encoder)


@pytest.mark.slow
def test_ray_data_gives_the_same_figures(quality, tiny_encoder, cluster, monkeypatch):
    score = quality(samples.patents(100))
    here = score(bertscore_model=tiny_encoder, bertscore_layer=2, sample=0)
    monkeypatch.setattr(quality_pipeline, "_SMALL", 0)
    assert score(bertscore_model=tiny_encoder, bertscore_layer=2, sample=None) == pytest.approx(here)
