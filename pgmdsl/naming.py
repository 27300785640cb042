"""How a ground variable is named: `Grade(ann, cs170)`, or `Works(pc1).Head` inside an encapsulated CPD."""

from collections.abc import Callable, Sequence


def name_pattern(attribute: str, segments: Sequence[int], quote: Callable[[str], str] = str) -> str:
    """A format string with a place for each argument. `segments` says which dotted part of the name takes each."""
    is_expression = attribute.startswith("[") and attribute.endswith("]")
    parts = attribute.split(".") if segments and not is_expression else [attribute]
    texts = [quote(part).replace("{", "{{").replace("}", "}}") for part in parts]
    places = [", ".join(["{}"] * list(segments).count(at)) for at in range(len(parts))]
    return ".".join(f"{text}({own})" if own else text for text, own in zip(texts, places))
