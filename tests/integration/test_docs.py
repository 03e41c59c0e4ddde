"""Each page's Python blocks run, top to bottom, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))


@pytest.fixture(scope="module")
def worker(deployment):
    role = deployment.start("worker")
    yield
    role.stop()


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.stem)
def test_the_code_runs(page, deployment, worker, tmp_path):
    (script := tmp_path / "page.py").write_text(code_of(page))
    done = subprocess.run(
        [sys.executable, script], env=deployment.env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []
