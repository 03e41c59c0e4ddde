"""The gateway's Prometheus metrics."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram

_REQUESTS = Histogram(
    "headrace_gateway_request_seconds",
    "Time to answer a request",
    ["method", "route", "status"],
    buckets=(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
IN_FLIGHT = Gauge("headrace_gateway_requests_in_flight", "Requests being served")
STREAMS = Gauge("headrace_gateway_streams", "Open event streams")
STREAMS_DROPPED = Counter("headrace_gateway_streams_dropped", "Streams whose reader stopped")
AUDIT_LOST = Counter("headrace_gateway_audit_lines_lost", "Audit lines that could not be written")
BACKLOG = Gauge("headrace_gateway_backlog", "Commands not yet decided")
PRESSURE = Gauge("headrace_gateway_pressure_ratio", "The backlog over its capacity")


@cache
def requests(method: str, route: str, status: int) -> Histogram:
    return _REQUESTS.labels(method, route, status)
