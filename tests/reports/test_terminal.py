"""The terminal shows the figures and a short claim, and the exact terms are kept elsewhere."""

import html
import re

import pytest

import gammacert

from samples import brightness, flat


def judged(verb, **options):
    span = {} if verb == "predict" else {"range": (0.8, 1.25)}
    return getattr(gammacert, verb)(brightness, flat(5, 250), labels=[0, 1], **span | options)


@pytest.mark.parametrize(
    ("verb", "options", "phrases"),
    [
        ("sweep", {}, ["gamma in [0.8, 1.25]", "at the worst", "on average", "95% confidence"]),
        ("audit", {}, ["as it is", "over 95%", "gamma in [0.8, 1.25]", "at most 0.1%"]),
        ("audit", {"tolerance": 0.1, "alpha": 0.02}, ["over 90%", "at most 2%"]),
        ("audit", {"store": "jpeg:75"}, ["saved as jpeg:75"]),
        ("prove", {}, ["as it is", "every setting of gamma in [0.8, 1.25]"]),
        ("scan", {}, ["evidence", "nothing about settings between"]),
        ("scan", {"smoothed": True}, ["the smoothed model", "evidence"]),
        ("certify", {}, ["not the model as it is", "unless the changed input is saved", "0.1%"]),
        ("predict", {}, ["the smoothed model's", "Nothing is claimed about changed inputs"]),
    ],
)
def test_the_summary_ends_with_a_claim_of_one_or_two_sentences(verb, options, phrases):
    results = judged(verb, **options)
    lines, summary = str(results).splitlines(), results.summary()
    claim, exact = lines[-1], summary["claim"]
    assert claim == summary["short_claim"] and all(phrase in claim for phrase in phrases)
    assert len(re.findall(r"\.(?: |$)", claim)) <= 2 and len(claim.split()) <= 65
    assert len(lines) <= 15 and exact not in str(results)
    page = html.unescape(re.sub("<[^>]+>", "", results.html()))
    assert claim in page and exact.rpartition(". ")[2] in page
    assert "The exact terms of the claim" in page
