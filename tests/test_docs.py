"""Every Python example in the README and docs/ runs, alone and from the project's directory."""

import re
import subprocess
import sys

import cli
import pytest

PAGES = [cli.PROJECT_DIRECTORY / "README.md", *sorted(cli.PROJECT_DIRECTORY.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": source
    for page in PAGES
    for number, source in enumerate(
        re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1
    )
}
TABLE_START = "    return [\n"


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path):
    source = EXAMPLES[name]
    for path in [*cli.PROJECT_DIRECTORY.glob("*.py"), cli.TOOLS_DIRECTORY, PAGES[1].parent]:
        (tmp_path / path.name).symlink_to(path)  # Files that an example writes go to `tmp_path`.
    if source.lstrip().startswith("(("):  # A row to paste into the feature table.
        tiling = source.split('"')[1]
        source = cli.QFL_PATH.read_text().replace(TABLE_START, TABLE_START + source) + (
            "import nfl_model\n"
            "weights = learn_weights(nfl_model.load_model(0), Steps(9))\n"
            f"assert {tiling!r} in [key[0] for key in weights]"
        )
    process = subprocess.run([sys.executable, "-c", source], cwd=tmp_path, capture_output=True)
    assert (process.returncode, process.stderr.decode()) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
