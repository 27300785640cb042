"""The language server: it turns the protocol's positions and messages into questions about documents, and back."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from pgmdsl.check.program import Program
from pgmdsl.diagnostics import Diagnostic, PgmError, Source, Span
from pgmdsl.editor import documents
from pgmdsl.editor.formatting import formatted
from pgmdsl.editor.suggestions import Typing
from pgmdsl.editor.symbols import Symbol, symbols_at

_SEVERITIES = {"error": lsp.DiagnosticSeverity.Error, "warning": lsp.DiagnosticSeverity.Warning}
_PAUSE = 0.05  # seconds
_Kind = lsp.CompletionItemKind
_KINDS = {
    **dict.fromkeys(("attribute", "relation", "def"), _Kind.Function),
    **dict.fromkeys(("type", "class"), _Kind.Class),
    **dict.fromkeys(("const", "param"), _Kind.Constant),
    "keyword": _Kind.Keyword,
    "field": _Kind.Field,
    "variable": _Kind.Variable,
}


class Server(LanguageServer):
    def __init__(self, version: str) -> None:
        super().__init__("pgm", version, text_document_sync_kind=lsp.TextDocumentSyncKind.Full)
        self._readings: dict[str, documents.Reading] = {}
        self._last_sound: dict[str, Program] = {}
        handlers: dict[str, Any] = {
            lsp.TEXT_DOCUMENT_DID_OPEN: self._check,
            lsp.TEXT_DOCUMENT_DID_CHANGE: self._changed,
            lsp.TEXT_DOCUMENT_DID_SAVE: self._check,
            lsp.TEXT_DOCUMENT_DID_CLOSE: self._forget,
            lsp.TEXT_DOCUMENT_HOVER: self._hover,
            lsp.TEXT_DOCUMENT_DEFINITION: self._definition,
            lsp.TEXT_DOCUMENT_FORMATTING: self._format,
            lsp.TEXT_DOCUMENT_COMPLETION: self._complete,
        }
        options = {lsp.TEXT_DOCUMENT_COMPLETION: lsp.CompletionOptions(trigger_characters=["."])}
        for method, handler in handlers.items():
            self.feature(method, options.get(method))(partial(handler))  # pygls sets attributes on it

    def _document(self, params: Any) -> TextDocument:
        return self.workspace.get_text_document(params.text_document.uri)

    def _unsaved(self, but: TextDocument) -> dict[Path, str]:
        others = (each for each in self.workspace.text_documents.values() if each.uri != but.uri)
        return {Path(each.path): _text_of(each) for each in others}

    def _reading(self, params: Any) -> documents.Reading:
        """Of the text as it is now."""
        document, last = self._document(params), self._readings.get(params.text_document.uri)
        if last is None or last.source.text != _text_of(document):
            self._check(params)
        return self._readings[document.uri]

    async def _changed(self, params: lsp.DidChangeTextDocumentParams) -> None:
        """Keys may come faster than a long file is checked. Those that are waiting are taken in first."""
        await asyncio.sleep(_PAUSE)
        latest = self.workspace.text_documents.get(params.text_document.uri)
        if latest and latest.version == params.text_document.version:
            self._reading(params)

    def _check(self, params: Any) -> None:
        """The document, and then the open ones that may import it."""
        changed = self._document(params)
        importers = [each for each in self.workspace.text_documents.values() if Path(changed.path).name in each.source]
        for document in {each.uri: each for each in (changed, *importers)}.values():
            source = Source(str(Path(document.path)), _text_of(document))
            reading = self._readings[document.uri] = documents.read(source, self._unsaved(document))
            if reading.program:
                self._last_sound[document.uri] = reading.program
            self._publish(document.uri, [self._diagnostic(each, source) for each in reading.problems])

    def _forget(self, params: lsp.DidCloseTextDocumentParams) -> None:
        self._readings.pop(params.text_document.uri, None)
        self._last_sound.pop(params.text_document.uri, None)
        self._publish(params.text_document.uri, [])

    def _publish(self, uri: str, diagnostics: list[lsp.Diagnostic]) -> None:
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics))

    def _diagnostic(self, problem: Diagnostic, source: Source) -> lsp.Diagnostic:
        """A fault in another file shows at the call that leads there, or else at the top."""
        span, message = problem.span, problem.message
        if span and span.source.name != source.name:
            message, span = f"{span.where}: {message}", span.called_at
        span = span if span and span.source.name == source.name else Span(source, 0, 0)
        severity = _SEVERITIES.get(problem.severity, lsp.DiagnosticSeverity.Information)
        return lsp.Diagnostic(self._range(span), f"{message}\nhint: {problem.hint}", severity, source="pgm")

    def _range(self, span: Span) -> lsp.Range:
        def position(offset: int) -> lsp.Position:
            line_start = span.source.text.rfind("\n", 0, offset) + 1
            units = self.workspace.position_codec.client_num_units(span.source.text[line_start:offset])
            return lsp.Position(span._replace(start=offset).line - 1, units)

        return lsp.Range(position(span.start), position(span.end))

    def _offset(self, params: Any) -> int:
        lines = self._reading(params).source.text.split("\n")
        position = self.workspace.position_codec.position_from_client_units(
            [f"{each}\n" for each in lines], params.position
        )
        return sum(len(line) + 1 for line in lines[: position.line]) + position.character

    def _symbols(self, params: Any) -> list[Symbol]:
        reading = self._reading(params)
        if not reading.statements:
            reading = documents.without_broken_lines(reading, self._unsaved(self._document(params)))
        return symbols_at(reading.statements, reading.source.name, self._offset(params))

    def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        parts = [f"````pgm\n{each.source_text}\n````\n{_escaped(each.remarks)}" for each in self._symbols(params)]
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, "\n\n".join(parts).strip())) if parts else None

    def _definition(self, params: lsp.DefinitionParams) -> list[lsp.Location]:
        uris = {reading.source.name: uri for uri, reading in self._readings.items()}
        spans = (each.name.span for each in self._symbols(params))
        return [
            lsp.Location(uris.get(span.source.name) or Path(span.source.name).resolve().as_uri(), self._range(span))
            for span in spans
        ]

    def _complete(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        uri, offset = params.text_document.uri, self._offset(params)
        reading = self._readings[uri]
        source = reading.source
        typing = Typing.of(source.text[source.text.rfind("\n", 0, offset) + 1 : offset])
        if not reading.statements:
            reading = documents.without_broken_lines(reading, self._unsaved(self._document(params)), offset)
        replaced = self._range(Span(source, offset - len(typing.word), offset))
        return [
            lsp.CompletionItem(
                text, None, _KINDS.get(kind, _Kind.Value), detail=kind, text_edit=lsp.TextEdit(replaced, text)
            )
            for text, kind in documents.completions(reading, self._last_sound.get(uri), typing, offset)
        ]

    def _format(self, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
        source = self._reading(params).source
        try:
            text = formatted(source)
        except PgmError:
            return []  # Its errors are on show already.
        whole, newline = Span(source, 0, len(source.text)), "\r\n" if "\r\n" in self._document(params).source else "\n"
        return [] if text == source.text else [lsp.TextEdit(self._range(whole), text.replace("\n", newline))]


def _text_of(document: TextDocument) -> str:
    return document.source.replace("\r\n", "\n")


def _escaped(text: str) -> str:
    """So that a comment cannot put a link, a picture or markup in a hover."""
    return "".join(f"\\{character}" if character in "\\<>[]*_" else character for character in text)
