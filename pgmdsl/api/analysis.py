"""Everything that can be asked about a network, a table of cases or a bare graph."""

from pgmdsl.api.gaussians import Gaussians
from pgmdsl.api.independence import Independence
from pgmdsl.api.information import Information
from pgmdsl.api.maps import Maps


class Analysis(Independence, Maps, Information, Gaussians):
    """`Network.analyze` and `pgmdsl.analyze` make one."""
