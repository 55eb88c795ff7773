"""How an operation went, as the host is told."""

from collections.abc import Callable


def attempt(operation: Callable[[], object]) -> dict[str, object]:
    try:
        return {"value": operation()}
    except Exception as error:  # noqa: BLE001 (the host must learn of every failure)
        return {"error": ascii(str(error) or error)[1:-1][:2000]}
