"""The check of the manual's code, on small manuals that do not include the library."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("compile_blocks.py")
pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


def check(root: Path, page: str, context: str = "", owner: str = "new-page") -> tuple[int, str]:
    for name, text in {
        "README.md": "",
        "docs/new-page.md": page,
        "tests/docs/context.hpp": "namespace manual { extern int x; }\n",
        f"tests/docs/context/{owner}.hpp": context,
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, str(SCRIPT), str(root), "c++", "-std=c++17", "-Wall", "-Werror"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


def test_a_fragment_takes_names_from_its_heading_its_page_and_the_shared_context(
    tmp_path: Path,
) -> None:
    page = "```cpp\nint a = x + y;\n```\n## Two words\n```cpp\nint a = *x + y;\n```\n"
    context = "namespace manual::new_page_md { int y; namespace in_two_words { int* x; } }\n"
    status, output = check(tmp_path, page, context)
    assert status == 0, output
    assert "2 fragment(s)" in output


@pytest.mark.parametrize(
    ("page", "line"),
    [
        pytest.param("# Title\n\n```cpp\nx = 1;\nx = missing;\n```\n", 5, id="an error"),
        pytest.param("```cpp\nx == 1;\n```\n", 2, id="a warning"),
        pytest.param("```cpp\nint a;\n```\n```cpp\na = 1;\n```\n", 5, id="another block's name"),
        pytest.param("```cpp\n#include <new>\nint main() { return x; }\n```\n", 3, id="a file"),
        pytest.param("1. Item\n\n   ```cpp\n   missing();\n   ```\n", 4, id="in a list"),
        pytest.param("> ~~~cpp\n>\n> missing();\n> ~~~\n", 3, id="in a quotation"),
        pytest.param("```c++\nx = 1;\n```\n", 1, id="another label"),
        pytest.param("```\nx = 1;\n```\n", 1, id="no label"),
        pytest.param("```cpp\nx = 1;\n", 1, id="never closed"),
    ],
)
def test_a_bad_block_fails_at_its_line(tmp_path: Path, page: str, line: int) -> None:
    status, output = check(tmp_path, page)
    assert status == 1
    assert f"new-page.md:{line}:" in output


def test_a_context_without_a_page_is_refused(tmp_path: Path) -> None:
    status, output = check(tmp_path, "", owner="old-page")
    assert status == 1
    assert "there is no page old-page.md" in output
