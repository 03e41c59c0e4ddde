"""Metrics of the generators, in `prometheus_client`'s default registry."""

from prometheus_client import Counter, Gauge

SWITCHES = Counter(
    "headrace_id_switches", "Times a sequence changed algorithms.", ["previous", "algorithm"]
)
CLOCK_STEPS = Counter(
    "headrace_id_clock_steps", "Times the clock stepped back under a Snowflake.", ["reaction"]
)
RANGE_USED = Gauge(
    "headrace_id_range_used_ratio",
    "The used share of a data centre's range, for sequences past 80% only.",
    ["workspace", "sequence"],
    multiprocess_mode="max",
)
