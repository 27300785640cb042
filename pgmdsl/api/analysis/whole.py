"""Everything that can be asked about a network, a table of cases or a bare graph."""

from pgmdsl.api.analysis.conversions import Conversions
from pgmdsl.api.analysis.gaussians import Gaussians
from pgmdsl.api.analysis.independence import Independence
from pgmdsl.api.analysis.information import Information
from pgmdsl.api.analysis.maps import Maps


class Analysis(Independence, Maps, Conversions, Information, Gaussians):
    """`Network.analyze` and `pgmdsl.analyze` make one."""
