"""Reads the parts that the Chat Completions and Responses formats share, trusting none of their types."""

from typing import Any


def of_type(items: Any, kind: str) -> list[dict[str, Any]]:
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict) and item.get("type") == kind]


def joined_text(parts: Any, kind: str) -> str:
    return "".join(part["text"] for part in of_type(parts, kind) if isinstance(part.get("text"), str))


def token_count(usage: Any, name: str) -> int:
    """Counts only feed metrics, so a missing or odd one is 0, and no reason to lose a verdict."""
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and count > 0 else 0
