import pytest

from headrace_schemas.errors import Refused
from headrace_schemas.fields import SECOND
from headrace_schemas.settings import SETTINGS, Kind, SetKind, SetSource, Settings, Source
from tests.support.world import World


def test_a_new_source_reaches_the_partitions():
    world = World()
    world.send(SETTINGS, SetSource("import", 50))
    assert world.settings().sources["import"] == Source("import", 50, 300)
    assert world.settings().sources["user"].priority == 100


def test_terms_that_are_not_given_stay():
    world = World()
    world.send(SETTINGS, SetKind("render", price=3))
    world.send(SETTINGS, SetKind("render", max_concurrent=2))
    assert world.settings().kind("render") == Kind("render", price=3, max_concurrent=2)


def test_a_setting_that_changes_nothing_is_no_event():
    world = World()
    world.send(SETTINGS, SetSource("user", 100))
    assert world.events == []


def test_a_fractional_priority_is_refused_rather_than_rounded():
    with pytest.raises(Refused, match="priority"):
        World().send(SETTINGS, SetSource("import", 1.5))


def test_restores_add_up_their_skips():
    twice = Settings().after_restore(0, 9 * SECOND).after_restore(0, 19 * SECOND)
    assert twice.id_skip == 2 * 10**9 + 30 * 10**5
