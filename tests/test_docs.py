import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
MANUAL = sorted(REPOSITORY.glob("docs/**/*.md"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def links(page):
    """Gives the file and the anchor of each link within the repository."""
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """Spells the page's headings as GitHub does."""
    headings = (re.sub(r"\]\(.*?\)", "", heading) for heading in re.findall(r"(?m)^#+ (.*)", prose(page)))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    pages = [*MANUAL, *REPOSITORY.glob("*.md"), *REPOSITORY.glob("examples/*/README.md")]
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in pages
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(MANUAL) - {file for file, _ in links(REPOSITORY / "README.md")} == set()
