"""TEMPORARY, until nightly.py stops calling it."""


def room_for_users(items: float, entries: float, memory_gb: float) -> None:
    """The model no longer has a budget of memory for the catalogue."""
