from unittest.mock import Mock

from headrace_client import scanners


def test_the_scanners_of_a_burst_are_closed_once_one_is_enough(monkeypatch):
    clock = Mock(**{"monotonic.return_value": 0})
    monkeypatch.setattr(scanners, "time", clock)
    monkeypatch.setattr(scanners, "Scanner", lambda config: Mock())
    pool = scanners.Scanners(None)
    with pool.lend() as first, pool.lend() as second:
        assert first is not second
    second.close.assert_not_called()

    clock.monotonic.return_value = scanners.IDLE_SECONDS + 1
    with pool.lend() as again:
        assert again is first
    second.close.assert_called_once()
    first.close.assert_not_called()

    pool.close()
    first.close.assert_called_once()
