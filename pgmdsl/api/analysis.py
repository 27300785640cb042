"""Everything that can be asked about a network, a table of cases or a bare graph."""

from pgmdsl.api.analysed import Analysed


class Analysis(Analysed):
    """`Network.analyze` and `pgmdsl.analyze` make one."""
