"""docs/config.md says what the fields and the table of rules say."""

from cfie_jax.config.schema import KEYS
from cfie_jax.effects import RULES
from tools.config_reference import PAGE, updated


def test_the_page_is_fresh():
    page = PAGE.read_text()
    assert page == updated(page), "Run: python tools/config_reference.py"
    assert all(f"- `{key}" in page for key in KEYS) and all(f"|`{name}`" in page for name in RULES)


def test_the_help_names_every_choice():
    unnamed = [
        (key, choice)
        for key, setting in KEYS.items()
        for choice in setting.choices
        if choice != setting.default and choice not in RULES and f"`{choice}`" not in setting.help
    ]
    assert unnamed == []
