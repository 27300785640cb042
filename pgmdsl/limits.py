"""Sizes past which input is refused at once, rather than left to exhaust the machine."""

MOST_SOURCE_BYTES = 50_000_000  # of one `.pgm` file
MOST_NETWORK_BYTES = 2_000_000_000  # of a file in another tool's format
MOST_TABLE_BYTES = 8_000_000_000  # of a file of data
MOST_GZIP_RATIO = 100  # of a file's size unpacked to its size packed, but for:
UNPACKED_BYTES_ALWAYS_READ = 250_000_000
MOST_COLUMNS = 1_000_000  # of a file of data
MOST_DATA_CELLS = 1_000_000_000  # its rows times its columns
MOST_GROUNDINGS = 100_000_000  # assignments that one plate or aggregate goes through
MOST_VARIABLES = 500_000_000  # in a network, helpers included
MOST_OBJECTS_IN_RANGE = 50_000_000  # `Person: 1..n`, and time slices
MOST_VALUES = 1_000_000  # of one finite type, one running total or one joint query
MOST_TABLE_CELLS = 2**25  # in one table
MOST_CELLS = 2**28  # in all the distinct tables of a network
MOST_BRACKETS = 150  # open at once in source text
MOST_NESTING = 120  # levels of one expression, with defs expanded
MOST_EXPRESSION_SIZE = 2_000_000  # terms of one expression, with defs expanded
MOST_CALLS = 5_000  # of other defs, from one call of a def
