"""Settings of added methods, whose parameters need not be spelt as ours are."""

import pytest

from scimc.errors import Refusal
from scimc.methods.core import registry
from scimc.methods.core.choice import choose_methods

DESCRIPTION = """
label = "Mine"
summary = "S."
citation = "C."
[parameters]
Kcluster = { default = 3, minimum = 1, description = "D." }
"drop.thre" = { default = 0.5, description = "D." }
how = { default = "by cell", choices = ["By/Gene"], description = "D." }
"""


@pytest.fixture
def add_method(tmp_path, monkeypatch):
    def forget():
        for cached in (registry._added_methods, registry.method_ids, registry._record):
            cached.cache_clear()

    monkeypatch.setenv(registry.R_METHODS_VARIABLE, str(tmp_path))
    forget()
    yield lambda method_id, text: (tmp_path / f"{method_id}.toml").write_text(text)
    forget()


@pytest.mark.parametrize("assignment", ["Kcluster=2,4", "drop.thre=0.1,0.2", "how=by cell,By/Gene"])
def test_the_name_of_each_setting_leads_back_to_it(add_method, assignment):
    add_method("mine", DESCRIPTION)
    chosen = choose_methods(["mine"], [f"mine.{assignment}"])
    assert len(chosen) == 2
    assert [registry.get_method(name).id for name in chosen] == list(chosen)
    assert choose_methods(chosen) == chosen


def test_a_whole_default_with_a_fractional_bound_takes_fractions(add_method):
    add_method("mine", DESCRIPTION + 'power = { default = 1, minimum = 0.5, description = "D." }')
    assert choose_methods(["mine"], ["mine.power=0.75"])["mine"]["power"] == 0.75
    with pytest.raises(Refusal, match="valid integer"):
        choose_methods(["mine"], ["mine.Kcluster=2.5"])


@pytest.mark.parametrize("word", ["auto", "automatic"])
def test_an_added_method_cannot_be_called_as_the_automatic_choice_is(add_method, word):
    add_method(word, DESCRIPTION)
    with pytest.raises(Refusal, match="is taken"):
        registry.method_ids()
