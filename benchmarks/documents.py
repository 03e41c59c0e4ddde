"""The document that every contender writes. Peers import it too, so it needs nothing."""


def document(number: int) -> dict[str, object]:
    """About 400 bytes of JSON, shaped like a node on a canvas."""
    return {
        "label": f"Step {number}",
        "status": ("queued", "processing", "done")[number % 3],
        "revision": number,
        "locked": False,
        "position": {"x": number % 997, "y": number % 499},
        "indexingList": [{"index_name": f"faq_{number}", "type": "vector", "status": "done"}],
        "content": f"{number * 2654435761 % 2**64:016x} " + "What does the plan include? " * 7,
    }
