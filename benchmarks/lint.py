"""Measure the CPU time of lint across all presets: `python -m benchmarks.lint TOOLS...`.

The first pass has empty caches. The repeated pass is the cost for each keystroke, lane and turn.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from workspace.common import documents
from workspace.llm import catalog, importers, lint
from workspace.llm.types import Request, Tool

T = TypeVar("T")


def measure_cpu(label: str, action: Callable[[], T]) -> T:
    start_time = time.process_time()
    result = action()
    print(f"{label:32}{(time.process_time() - start_time) * 1000:7.1f} ms")
    return result


def main() -> None:
    measure_cpu(
        "Load presets and dialects", partial(lint.lint_presets, Request("", (), tools=(Tool("f"),)))
    )
    file_contents = [Path(name).read_bytes() for name in sys.argv[1:]]
    tools = measure_cpu(
        "Read and check",
        lambda: importers.parse_tools(list(map(documents.load_document, file_contents))),
    )
    print(f"{len(tools)} tools, {len(catalog.load_presets())} presets")
    request = Request("", (), tools=tools)
    for label, variant in (("Lint", request), ("Lint, strict", replace(request, strict=True))):
        for phase in ("first", "repeated"):
            measure_cpu(f"{label}: {phase}", partial(lint.lint_presets, variant))


if __name__ == "__main__":
    main()
