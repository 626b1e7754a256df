"""Run Biome and `tsc --checkJs` on the JavaScript that unchecked-javascript.txt does not list."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NODE_BIN = ROOT / "node_modules" / ".bin"
SOURCE_DIRECTORIES = ("static", "tests", "benchmarks", "scripts")


def list_checked_files(unchecked_paths: set[str]) -> list[str]:
    paths = (
        path.relative_to(ROOT).as_posix()
        for directory in SOURCE_DIRECTORIES
        for path in (ROOT / directory).rglob("*.js")
        if "node_modules" not in path.parts
    )
    return sorted(set(paths) - unchecked_paths)


def find_type_errors(unchecked_paths: set[str]) -> list[str]:
    """tsc also checks each file that a checked file imports, so its diagnostics are filtered."""
    result = subprocess.run(
        [NODE_BIN / "tsc", "--checkJs", "--pretty", "false"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    # A diagnostic starts with `path(line,column)`, and continues on indented lines.
    diagnostics = re.findall(r"^\S.*(?:\n[ \t].*)*", result.stdout, re.MULTILINE)
    return [text for text in diagnostics if text.partition("(")[0] not in unchecked_paths]


def main() -> int:
    unchecked_paths = set((ROOT / "scripts" / "unchecked-javascript.txt").read_text().splitlines())
    biome_command = [str(NODE_BIN / "biome"), "check", "--error-on-warnings", *sys.argv[1:]]
    biome = subprocess.run([*biome_command, *list_checked_files(unchecked_paths)], cwd=ROOT)
    type_errors = find_type_errors(unchecked_paths)
    print("\n".join(type_errors) or "tsc found no errors.")
    return int(bool(biome.returncode or type_errors))


if __name__ == "__main__":
    sys.exit(main())
