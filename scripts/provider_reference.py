"""Regenerate docs/provider-reference.md. Run it after changing a preset or an encoder."""

from pathlib import Path

from workspace.llm import reference

output_path = Path(__file__).resolve().parent.parent / "docs" / "provider-reference.md"
output_path.write_text(reference.render_markdown(), encoding="utf-8", newline="\n")
