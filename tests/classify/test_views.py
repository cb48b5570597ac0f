import numpy as np
import pytest

from patray.classify.inputs import Input
from patray.classify.views import View, closest_selection, field_for, likely_selections, opening
from patray.classify.words import Vocabulary, count_words

FIELD = "The invention relates to valves for the cooling circuits of engines."
PRIORITY = "This application claims the benefit of an earlier one, which is incorporated by reference."


def views(*specs):
    return [View.of(Input.of(spec)) for spec in specs]


def test_an_opening_passes_over_headings_and_formalities():
    assert (
        opening(f"CROSS-REFERENCE TO OTHER APPLICATIONS OF THE SAME OWNER\n{PRIORITY}\nField\n{FIELD}")
        == FIELD
    )


def test_an_opening_is_found_in_a_description_without_line_breaks():
    assert opening(" ".join([PRIORITY, *[FIELD] * 60])).startswith(FIELD)


def test_a_description_of_formalities_alone_is_still_read():
    assert opening(PRIORITY) == PRIORITY


def test_claims_are_embedded_from_the_first_live_one():
    assert views("claims")[0].passage("1.-20. (canceled)\n21. A valve.") == "A valve."


def test_selections_cover_search_exports_with_and_without_summaries():
    selections = likely_selections(views("title", "abstract", "claims", "claims:summary"))
    assert selections[0] == ("title", "abstract", "claims", "claims:summary")
    wanted = {
        ("title",),
        ("title", "abstract"),
        ("title", "abstract", "claims"),
        ("claims", "claims:summary"),
    }
    assert wanted <= set(selections)


def test_an_unlikely_selection_takes_the_closest():
    known = views("title", "abstract", "claims", "description")
    selections = likely_selections(known)
    assert "description" in selections[closest_selection(["title", "description"], selections, known)]
    assert selections[closest_selection(["title"], selections, known)] == ("title",)


@pytest.mark.parametrize(
    ("text", "field"),
    [("Valve", "title"), (FIELD * 4, "abstract"), ("1. " + FIELD * 4, "claims"), (FIELD * 60, "description")],
)
def test_a_pasted_text_becomes_the_field_that_it_looks_like(text, field):
    assert field_for(text, ["title", "abstract", "claims", "description"]) == field
    assert field_for(text, ["claims"]) == "claims"


def test_words_ignore_case_punctuation_numbers_and_typography():
    plain, typeset = count_words(["the filter valve valve", "The “ﬁlter” (12) VALVE—valve;\u00a0a"]).toarray()
    assert np.array_equal(plain, typeset)
    assert sorted(plain[plain > 0]) == [1, 1, 2]


def test_placeholders_have_no_words_and_chinese_has_one_a_character():
    assert np.diff(count_words([None, "-", "n/a", "1. 2.", "锂电池"]).indptr).tolist() == [0, 0, 0, 0, 3]


def test_vectors_weigh_rare_words_more_and_drop_unknown_ones():
    vocabulary = Vocabulary.fit([count_words(["the valve", "the pump"]), count_words(["the gear"])])
    both, rare, unknown = vocabulary.vectors(count_words(["the valve", "valve zebra", "zebra"])).toarray()
    assert np.linalg.norm(both) == pytest.approx(1)
    assert both @ rare > 0.9
    assert not unknown.any()
