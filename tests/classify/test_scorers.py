import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from transformers import AutoModel, AutoTokenizer

from patray.artifacts import Location
from patray.classify import embedder, evidence, kernel
from patray.classify.arrays import load_arrays, save_arrays, unit_rows
from patray.classify.embedder import Embedder
from patray.classify.evidence import Evidence
from patray.classify.features import Vectors
from patray.classify.kernel import KernelScorer
from patray.classify.linear import LinearScorer
from patray.errors import PatrayError


def clusters(count, seed=0):
    """Vectors around three centres, with their 0/1 targets."""
    rng = np.random.default_rng(seed)
    targets = np.eye(3, dtype=np.int32)[np.arange(count) % 3]
    points = unit_rows(np.repeat(targets, 4, axis=1) + rng.random((count, 12))).astype(np.float32)
    return Vectors(sparse.csr_array(points), points, []), sparse.csr_array(targets)


def accuracy(scorer):
    vectors, targets = clusters(90, seed=9)
    return (scorer.scores(vectors).argmax(axis=1) == targets.argmax(axis=1)).mean()


def test_folds_are_averaged_over_those_that_have_the_label():
    (first, targets), (second, _) = clusters(60), clusters(60, seed=1)
    lacking = sparse.csr_array(targets.toarray() * [1, 1, 0])
    alone = LinearScorer.fit([(first.words, targets)], 0)
    both = LinearScorer.fit([(first.words, targets), (second.words, lacking)], 0)
    assert both.weights.toarray()[:, 2] == pytest.approx(alone.weights.toarray()[:, 2])
    assert both.weights.toarray()[:, 0] != pytest.approx(alone.weights.toarray()[:, 0])
    assert accuracy(both) > 0.95


def test_a_label_that_every_patent_has_is_always_scored_high():
    vectors, _ = clusters(6)
    assert (
        LinearScorer.fit([(vectors.words, sparse.csr_array(np.ones((6, 1))))], 0).scores(vectors) == 1
    ).all()


def test_both_kernel_solves_agree_with_scikit_learn():
    (vectors, targets), (new, _) = clusters(60), clusters(9, seed=1)
    centre = vectors.meaning.mean(axis=0)
    peer = KernelRidge(alpha=kernel._RIDGE, kernel="rbf", gamma=kernel._SHARPNESS / 2)
    expected = peer.fit(unit_rows(vectors.meaning - centre), targets.toarray()).predict(
        unit_rows(new.meaning - centre)
    )
    for corpus in (None, [(vectors, targets)]):
        assert KernelScorer.fit((vectors, targets), corpus, False).scores(new) == pytest.approx(
            expected, abs=0.01
        )


@pytest.mark.parametrize("through_words", [False, True])
def test_a_few_landmarks_serve_a_streamed_corpus(through_words):
    corpus = (clusters(150, seed) for seed in range(4))
    assert accuracy(KernelScorer.fit(clusters(12), corpus, through_words)) > 0.95


def test_evidence_finds_the_nearest_patents_across_batches():
    batches, new = [clusters(30, seed)[0].words for seed in range(3)], clusters(5, seed=7)[0].words
    similarities = (new @ sparse.vstack(batches).T).toarray()
    for found, expected in zip(Evidence.fit(batches).nearest(new, 3), similarities, strict=True):
        assert [row for row, _ in found] == np.argsort(-expected)[:3].tolist()
        assert found[0][1] == pytest.approx(expected.max(), abs=1e-5)


def test_evidence_does_not_grow_past_its_limit(monkeypatch):
    monkeypatch.setattr(evidence, "_PATENTS_PER_WORD", 10)
    assert Evidence.fit(clusters(30, seed)[0].words for seed in range(3)).postings.nnz == 12 * 10


@pytest.mark.parametrize("tokens_per_pass", [4, 512])
def test_embeddings_are_each_text_s_own_mean_whatever_the_batch(tiny_encoder, monkeypatch, tokens_per_pass):
    monkeypatch.setitem(embedder._TOKENS_PER_PASS, "cpu", tokens_per_pass)
    threads = torch.get_num_threads()
    texts = ["forceps jaw", None, "a neural layer of the training gradient"]
    model, tokenizer = AutoModel.from_pretrained(tiny_encoder), AutoTokenizer.from_pretrained(tiny_encoder)
    embedded = Embedder(tiny_encoder).embed(texts, 128)
    assert not embedded[1].any()
    assert torch.get_num_threads() == threads
    for row in (0, 2):
        with torch.no_grad():
            mean = model(**tokenizer(texts[row], return_tensors="pt")).last_hidden_state.mean(dim=1)
        assert embedded[row] == pytest.approx(unit_rows(mean.numpy())[0], abs=1e-5)


def test_arrays_come_back_as_saved_and_a_cut_file_is_named(tmp_path):
    file, matrix = Location.of(tmp_path / "a.safetensors"), clusters(4)[0].words
    save_arrays(file, {"sparse": matrix, "dense": matrix.toarray().T})
    loaded = load_arrays(file)
    assert np.array_equal(loaded["sparse"].toarray().T, loaded["dense"])
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(PatrayError, match=r"a\.safetensors is damaged"):
        load_arrays(file)
