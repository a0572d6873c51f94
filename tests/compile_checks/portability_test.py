"""What MSVC would refuse in the headers, or compile differently, though g++ and clang do not."""

import re
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[2] / "include" / "safednn"

LONGEST_PIECE = 16_380
LONGEST_LITERAL = 65_535  # Of adjacent pieces, with the final NUL.

TOKEN = re.compile(
    r'R"(?P<mark>\w*)\((?P<raw>.*?)\)(?P=mark)"'
    r'|"(?P<plain>(?:\\.|[^"\\\n])*)"'
    r"|(?P<comment>//[^\n]*|/\*.*?\*/)"
    r"|\d[\w']*|'(?:\\.|[^'\\])+'|\w+|\S",
    re.DOTALL,
)

# A pattern of host code, the headers that may have it, and the fix.
RULES = [
    (
        r"\b__(?!half|nv_bfloat16|bfloat16|double2|cplusplus)\w+"
        r"|\b(gnu|clang|msvc) : :|\b_Pragma\b",
        {"core/config.hpp"},
        "give it a macro in core/config.hpp",
    ),
    (r"# pragma (?!once|push_macro|pop_macro)\w+", set(), "give it a macro in core/config.hpp"),
    (
        r"\blong double\b|\b\d+ \. \d\w*L\b|\b0x\w+p\d+L\b",
        {"detail/io/long_doubles.hpp"},
        "MSVC's long double is a double: use ExactValue",
    ),
    (r"\bM_[A-Z0-9_]+\b|\bssize_t\b", set(), "it is not standard C++"),
    (r"\. (generic_)?string \( \)", set(), "it depends on the code page: use utf8_of"),
]


def faults(name: str, source: str) -> list[str]:
    found = [] if source.isascii() else ["a letter is not ASCII: write it as an escape"]
    code, joined = [], 0
    for token in TOKEN.finditer(source):
        if token["comment"]:
            continue
        piece = token["raw"] if token["raw"] is not None else token["plain"]
        if piece is None:
            code.append(token[0])
            joined = 0
            continue
        joined += len(piece)
        if len(piece) > LONGEST_PIECE or joined >= LONGEST_LITERAL:
            line = source.count("\n", 0, token.start()) + 1
            found.append(f"the string of line {line} is too long for MSVC: split it")
    for pattern, exempt, fix in RULES:
        if name not in exempt and (use := re.search(pattern, " ".join(code))):
            found.append(f"{use[0]}: {fix}")
    return found


def test_the_headers_keep_to_what_msvc_has() -> None:
    sources = {path.relative_to(LIBRARY).as_posix(): path for path in LIBRARY.rglob("*.hpp")}
    assert "safednn.hpp" in sources
    found = {name: faults(name, path.read_text("utf-8")) for name, path in sources.items()}
    assert {name: its for name, its in found.items() if its} == {}


@pytest.mark.parametrize(
    "source",
    [
        "__int128 wide;",
        "return __builtin_clz(x);",
        "[[gnu::cold]] void f();",
        "#pragma GCC unroll 4",
        "long double x;",
        "auto x = 1.5L;",
        "auto x = 0x1p62L;",
        "auto x = M_PI;",
        "return path.string();",
        "// \N{MICRO SIGN}s",
        pytest.param(f'R"cuda({"x" * 16_381})cuda"', id="a long piece"),
        pytest.param(f'"{"x" * 16_000}"\n' * 5, id="a long literal"),
    ],
)
def test_each_fault_is_found(source: str) -> None:
    assert len(faults("a.hpp", f"int a = 1'000, b = '\"';\n{source}")) == 1


def test_kernels_and_comments_are_not_host_code() -> None:
    assert not faults("a.hpp", 'R"cuda(__builtin_unreachable(); ")cuda" "__int128" // long double')


def test_each_header_that_the_manual_names_hides_the_macros_of_windows() -> None:
    root = LIBRARY.parents[1]
    pages = [root / "README.md", *root.glob("docs/*.md")]
    names = {name for page in pages for name in re.findall(r"<safednn/(.+?)>", page.read_text())}
    assert "safednn.hpp" in names
    for name in names:
        source = (LIBRARY / name).read_text()
        first = re.search(r"^#include (\S+)", source, re.MULTILINE)
        assert first and first[1] == '"safednn/core/hide_macros.hpp"', name
        assert source.endswith('#include "safednn/core/restore_macros.hpp"\n'), name
