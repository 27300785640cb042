"""A Pygments lexer for the language. Installing the package registers it as `pgm`."""

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from pgmdsl.check.calls import BUILT_IN_CALLS
from pgmdsl.check.queries import QUERY_KINDS
from pgmdsl.check.types import BUILT_IN
from pgmdsl.syntax.spelling import CLAUSE_WORDS, OPERATOR_WORDS, STATEMENTS


class PgmLexer(RegexLexer):
    name = "pgm"
    aliases = ("pgm",)
    filenames = ("*.pgm",)

    tokens = {  # noqa: RUF012
        "root": [
            (r"#.*", Comment.Single),
            (r"^:\w*", Name.Decorator),
            (r"\s+", Whitespace),
            (r'"(?:[^"\\\n]|\\.)*"?', String),
            (r"`[^`\n]*`?", Name),
            (r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?", Number),
            (r"(class|type)(\s+)(\w+)", bygroups(Keyword, Whitespace, Name.Class)),
            (r"(attribute|relation|def)(\s+)(\w+)", bygroups(Keyword, Whitespace, Name.Function)),
            (words((*STATEMENTS, *CLAUSE_WORDS), suffix=r"\b"), Keyword),
            (words(OPERATOR_WORDS, suffix=r"\b"), Operator.Word),
            (words(("true", "false", "none"), suffix=r"\b"), Keyword.Constant),
            (words((*BUILT_IN, "Prob", "Positive", "Dist"), suffix=r"\b"), Keyword.Type),
            (words((*BUILT_IN_CALLS, *QUERY_KINDS), suffix=r"(?=\()"), Name.Builtin),
            (r"\w+", Name),
            (r"\.\.|->|[-+*/%@<>=!~|?]", Operator),
            (r"[(){}\[\],;:.]", Punctuation),
            (r".", Text),
        ]
    }
