import re
from pathlib import Path

import pytest

from docs import parameters

ROOT = Path(__file__).parents[1]


def test_the_parameter_page_is_up_to_date():
    assert parameters.PAGE.read_text(encoding="utf-8") == parameters.page(), "run python docs/parameters.py"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
