import pytest

from headrace.stack import control, files
from headrace.stack.layout import Stack
from headrace_schemas.errors import Refused


def test_stopping_a_stack_that_never_ran_writes_nothing(tmp_path):
    assert control.stop(tmp_path / "typo") is False
    assert list(tmp_path.iterdir()) == []


def test_the_variables_of_a_crashed_stack_are_not_handed_out(tmp_path):
    files.write(tmp_path / "variables.json", {"HEADRACE_KAFKA": "127.0.0.1:1"})
    with pytest.raises(Refused, match="headrace up"):
        control.variables(tmp_path)


def test_a_directory_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Refused, match="--dir"):
        control.ensure_running(tmp_path / "file" / "stack")


def test_roles_ignore_the_settings_of_another_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_KAFKA", "production.invalid:9092")
    monkeypatch.setenv("HEADRACE_PREFIX", "production")
    monkeypatch.setenv("HEADRACE_LISTEN_HOST", "0.0.0.0")
    stack = Stack(tmp_path)
    stack.prepare()
    environment = stack.environment("processor")
    assert environment["HEADRACE_KAFKA"] == stack.broker.address
    assert "HEADRACE_PREFIX" not in environment
    assert "HEADRACE_LISTEN_HOST" not in stack.environment("gateway")


def test_each_stack_keeps_its_own_master_key(tmp_path):
    def master_key(name):
        stack = Stack(tmp_path / name)
        stack.prepare()
        return stack.variables()["HEADRACE_MASTER_KEY"]

    assert master_key("a") == master_key("a") != master_key("b")
