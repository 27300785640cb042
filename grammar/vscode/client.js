const { LanguageClient } = require("vscode-languageclient/node");

let client;
exports.activate = () => {
  client = new LanguageClient("pgm", { command: "pgm", args: ["lsp"] }, { documentSelector: ["pgm"] });
  return client.start();
};
exports.deactivate = () => client?.stop();
