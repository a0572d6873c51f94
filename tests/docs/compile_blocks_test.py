"""The check of the manual's code, on small manuals of a library with one name."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("compile_blocks.py")
pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


def check(root: Path, page: str) -> tuple[int, str]:
    for name, text in {
        "README.md": "# A `title`, too\n",
        "docs/new-page.md": page,
        "safednn/safednn.hpp": "namespace safednn { extern int x; }\n",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    compiler = ["c++", "-std=c++17", "-Wall", "-Werror", f"-I{root}"]
    command = [sys.executable, str(SCRIPT), str(root), *compiler]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


def test_a_fragment_is_statements_or_definitions(tmp_path: Path) -> None:
    page = "```cpp\nint a = sd::x;\n```\n```cpp\nint twice(int y) {\n  return 2 * y;\n}\n```\n"
    status, output = check(tmp_path, page + "[back](../README.md#a-title-too)\n")
    assert status == 0, output
    assert "2 fragment(s)" in output


@pytest.mark.parametrize(
    ("page", "line"),
    [
        pytest.param("# Title\n\n```cpp\nsd::x = 1;\nsd::x = missing;\n```\n", 5, id="an error"),
        pytest.param("```cpp\nsd::x == 1;\n```\n", 2, id="a warning"),
        pytest.param("```cpp\nint a;\n```\n```cpp\na = 1;\n```\n", 5, id="another block's name"),
        pytest.param("```cpp\n#include <new>\nint main() { return x; }\n```\n", 3, id="a file"),
        pytest.param("1. Item\n\n   ```cpp\n   missing();\n   ```\n", 4, id="in a list"),
        pytest.param("> ~~~cpp\n>\n> missing();\n> ~~~\n", 3, id="in a quotation"),
        pytest.param("```c++\nx = 1;\n```\n", 1, id="another label"),
        pytest.param("```\nx = 1;\n```\n", 1, id="no label"),
        pytest.param("```cpp\nx = 1;\n", 1, id="never closed"),
        pytest.param("\n[a](old-page.md)\n", 2, id="a link to no page"),
        pytest.param("[a](../README.md#title)\n", 1, id="a link to no heading"),
    ],
)
def test_a_bad_block_fails_at_its_line(tmp_path: Path, page: str, line: int) -> None:
    status, output = check(tmp_path, page)
    assert status == 1
    assert f"new-page.md:{line}:" in output
