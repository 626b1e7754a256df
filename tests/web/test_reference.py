import html
import re

from tests.support.shared_data import ROOT
from workspace.llm import reference

DOCS = ROOT / "docs" / "provider-reference.md"


def test_reference_doc_is_up_to_date():
    assert DOCS.read_text("utf-8") == reference.render_markdown(), (
        "run scripts/provider_reference.py"
    )


def test_reference_page_matches_doc(client, owner):
    client.force_login(owner)
    page = client.get("/reference").text.partition('id="wire-shapes"')[0]
    on_page = [
        [html.unescape(text) for text in re.findall(r"<(?:span|code|button)\b[^>]*>([^<]*)", row)]
        for row in re.findall(r'<th scope="row">.*?</tr>', page, re.DOTALL)
    ]
    in_docs = [
        [cell.strip(" `") for cell in line.strip("|").split("|")]
        for line in DOCS.read_text("utf-8").splitlines()
        if line.startswith("| `")
    ]
    assert len(on_page) > 40
    assert on_page == in_docs


def test_reference_cells_reflect_translation():
    controls = reference.build_tables()[0]
    ollama = next(row for row in controls.rows if row.provider == "ollama")
    cells = {name: cell.text for name, cell in zip(controls.headings, ollama.cells, strict=True)}
    assert [cells[name] for name in ("Required", "Strict", "Max tokens")] == [
        "emulated",
        "unavailable",
        "native",
    ]
