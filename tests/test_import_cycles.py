from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_modules_have_no_import_cycle():
    """Imports inside functions and under `TYPE_CHECKING` count too."""
    graph = grimp.build_graph("workspace", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "workspace.llm.types" in imports["workspace.llm.profile"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(f"Import cycle: {' -> '.join(reversed(error.args[1]))}")
