import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from headrace.stack import tools
from headrace_schemas.errors import Unavailable


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path / "cache"))


def test_first_runs_side_by_side_download_once():
    fills = []
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: tools.cached("tool", fills.append), range(4)))
    assert fills == list(folders) == [tools.cache_dir() / "tool"]


def test_an_interrupted_download_starts_afresh():
    def interrupted(target):
        (target / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tools.cached("tool", interrupted)
    folder = tools.cached("tool", lambda target: (target / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


@pytest.mark.parametrize(
    ("jars", "culprit"),
    [({"a.jar": b"other"}, "a.jar"), ({}, "a.jar"), ({"a.jar": b"a", "b.jar": b"b"}, "b.jar")],
    ids=["changed", "missing", "extra"],
)
def test_jars_must_be_exactly_those_listed(tmp_path, jars, culprit):
    for name, content in jars.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(Unavailable, match=culprit):
        tools.check_jars(tmp_path, f"{hashlib.sha256(b'a').hexdigest()}  a.jar\n")


@pytest.mark.parametrize(
    "program",
    [
        "print('[ERROR] no route to the mirror'); print('[ERROR] -> [Help 1]'); exit(1)",
        "print('[ERROR] Could not transfer x from/to no route to the mirror -> [Help 1]'); exit(1)",
        "raise ConnectionError('no route to the mirror')",
    ],
    ids=["maven", "maven-transfer", "conda"],
)
def test_a_failed_download_gives_its_cause_and_a_remedy(program):
    with pytest.raises(Unavailable) as raised:
        tools._download("Kafka", [sys.executable, "-c", program], {})
    cause, remedy = raised.value.message.splitlines()
    assert cause == "could not download Kafka: no route to the mirror"
    assert "try again" in remedy
