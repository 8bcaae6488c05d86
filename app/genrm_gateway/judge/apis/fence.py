"""Marks off a user's text in a judge's prompt, so that the text cannot pass for the prompt's own structure."""

import hashlib

# A label may be a message's role, which comes from the row.
_OUT_OF_LABELS = str.maketrans("<>\r\n", "____")


def fence(text: str, label: str = "text") -> str:
    """Put text between tags that carry its own hash. To hold its closing tag, a text would have to hold that hash."""
    tag = f"{str(label).translate(_OUT_OF_LABELS)}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return f"<{tag}>\n{text}\n</{tag}>"
