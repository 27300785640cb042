"""Help with writing `.pgm` files: the formatter, likely slips, and the language server."""
