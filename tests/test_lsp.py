"""`pgm lsp` in a process of its own, through pygls' protocol client."""

import asyncio
import sys

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

MODEL = """import "levels.pgm"
class Person { age: Real }
plate p: Person {
  # How <b>fit</b> they are.
  attribute Fit(p): Level ~ {low: 0.5, high: 0.5}
  attribute `😀`(p): Bool ~ Bernoulli(if Fit(p) == high and p.age > 3 then 0.9 else 0.1)
}
"""


class Editor:
    def __init__(self, path):
        self.client, self.uri, self.published = LanguageClient("test", "1"), path.as_uri(), asyncio.Queue()
        self.document = lsp.TextDocumentIdentifier(self.uri)
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))

    async def open(self, text):
        await self.client.start_io(sys.executable, "-m", "pgmdsl", "lsp")
        await self.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
        self.text = text
        self.client.text_document_did_open(
            lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(self.uri, "pgm", 0, text))
        )
        return (await self.published.get()).diagnostics

    async def type(self, text):
        self.text, change = text, lsp.TextDocumentContentChangeWholeDocument(text)
        document = lsp.VersionedTextDocumentIdentifier(1, self.uri)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        return (await self.published.get()).diagnostics

    def after(self, text):
        *lines, last = self.text[: self.text.index(text) + len(text)].split("\n")
        return lsp.Position(len(lines), len(last.encode("utf-16-le")) // 2)

    async def hover(self, text):
        return (
            await self.client.text_document_hover_async(lsp.HoverParams(self.document, self.after(text)))
        ).contents.value

    async def definition(self, text):
        (found,) = await self.client.text_document_definition_async(
            lsp.DefinitionParams(self.document, self.after(text))
        )
        return found.uri.rpartition("/")[2], found.range.start.line, found.range.start.character

    async def completions(self, text):
        found = await self.client.text_document_completion_async(lsp.CompletionParams(self.document, self.after(text)))
        return [each.label for each in found]


async def converse(editor):
    assert not await editor.open(MODEL)
    assert "attribute Fit(p): Level" in await editor.hover("if Fi")
    assert r"How \<b\>fit" in await editor.hover("if Fi")
    assert await editor.definition("== hi") == ("levels.pgm", 0, 19)
    assert await editor.definition("p.ag") == ("model.pgm", 1, 15)
    assert await editor.definition("if Fit(") == ("model.pgm", 2, 6)

    (problem,) = await editor.type(MODEL.replace("if Fit", "if Fitt"))
    assert "did you mean `Fit`" in problem.message and problem.range.end == editor.after("if Fitt")

    assert await editor.type(MODEL.replace("high and p.age > 3 then 0.9 else 0.1)", "").replace("Bernoulli(if", "if"))
    assert {"low", "high"} <= set(await editor.completions("Fit(p) == "))
    assert await editor.completions("if Fi") == ["Fit", "filter", "first"]
    assert await editor.definition("Fit(p): Lev") == ("levels.pgm", 0, 5)

    await editor.type(MODEL.replace("  attribute", "attribute").replace("\n", "\r\n"))
    options = lsp.DocumentFormattingParams(editor.document, lsp.FormattingOptions(2, True))
    (edit,) = await editor.client.text_document_formatting_async(options)
    assert edit.new_text == MODEL.replace("\n", "\r\n") and edit.range.end == lsp.Position(7, 0)


def test_an_editing_session(tmp_path):
    async def session():
        editor = Editor(tmp_path / "model.pgm")
        try:
            await asyncio.wait_for(converse(editor), 60)
        finally:
            await editor.client.shutdown_async(None)
            editor.client.exit(None)
            await editor.client.stop()

    (tmp_path / "levels.pgm").write_text("type Level = {low, high}\n")
    asyncio.run(session())
