"""The Python blocks of README.md and docs/ run.

A page's blocks run in order, as one script, in an empty folder. One that cannot run alone has the
line `<!-- fragment -->` above it, and must only parse.
"""

import re
import textwrap
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"^(?P<fragment> *<!-- fragment -->\n)? *```(?:python|py)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
PAGES = [
    page
    for page in (PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text())
]
FROM_EXTRAS = {"ale_py", "jax", "mctx", "minatar", "open_spiel", "pyspiel"}


def run_blocks(page):
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start("code"))  # For tracebacks.
        code = compile(lines_above + textwrap.dedent(block["code"]), page, "exec")
        if not block["fragment"]:
            exec(code, namespace)
    return namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        run_blocks(page)
    except ModuleNotFoundError as error:
        if error.name not in FROM_EXTRAS:
            raise
        pytest.skip(f"needs {error.name}")


def test_blocks_share_their_names_and_fragments_only_parse(tmp_path):
    page = tmp_path / "page.md"
    first = "```python\nx = 1\n```\n<!-- fragment -->\n```python\nx = missing\n```\n"
    page.write_text(first + "- An item\n  ```python\n  x += 1\n  ```\n")
    assert run_blocks(page)["x"] == 2
    page.write_text(first + "<!-- fragment -->\n```python\nx = = 1\n```\n")
    with pytest.raises(SyntaxError, match=r"page\.md, line 10"):
        run_blocks(page)
