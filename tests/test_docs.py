import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page_name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.filterwarnings("ignore::transport.TransportWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=page_name)
def test_examples_run(page, request, tmp_path, monkeypatch):
    text = page.read_text()
    for fixture in re.findall(r"<!-- needs: (\w+) -->", text):
        given = request.getfixturevalue(fixture)
        if isinstance(given, dict) and all(isinstance(value, str) for value in given.values()):
            for name, value in given.items():
                monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(lines_above + example[1], str(page), "exec"), scope)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_is_what_the_code_gives():
    from docs.write_reference import pages

    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert not stale, "run: make reference"
