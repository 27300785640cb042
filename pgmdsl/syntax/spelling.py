"""Words and names as source text spells them."""

STATEMENTS = (
    *("attribute", "class", "component", "const", "constraint", "def", "do", "factor", "feature", "given", "import"),
    *("load", "observe", "param", "plate", "query", "relation", "retract", "set", "skeleton", "symmetric", "type"),
    "use",
)
LOGICAL_WORDS = ("and", "or", "not", "xor", "iff", "implies")
OPERATOR_WORDS = (*LOGICAL_WORDS, "is", "in")
CLAUSE_WORDS = ("if", "then", "else", "match", "for", "where", "extends", "likelihood", "return")
KEYWORDS = (*STATEMENTS, *CLAUSE_WORDS, *OPERATOR_WORDS)

# A line that starts with one of `JOINS` goes on from the one before. One that ends with one of `EXPECTS_MORE` goes on.
JOINING_WORDS = ("and", "or", "xor", "iff", "implies", "is", "in", "then", "else", "where", "for", "likelihood")
_SIGNS = ("+", "-", "*", "/", "%", "@", "**", "==", "!=", "<", "<=", ">", ">=", "~", "=", "->", "|", "..")
JOINS = {*JOINING_WORDS, *_SIGNS}
EXPECTS_MORE = JOINS | {",", ":", "{", "if", "not", "match"}


def quoted(name: str) -> str:
    """The name, in backticks unless it reads as itself without them."""
    is_plain = name.isidentifier() or (name.isascii() and name.removeprefix("-").isdecimal())
    return name if is_plain and name not in ("if", "not", "match", "_") else f"`{name}`"
