"""The component architecture: settings, discovery, life cycle. It knows nothing of collectives or MPI."""

from .component import INTERFACE_VERSION, Component, hookimpl
from .errors import ComponentError, SettingError
from .framework import Framework, Offer
from .params import Param, set_param
from .sources import Source
from .streams import Output, output, set_rank

__all__ = [
    "INTERFACE_VERSION",
    "Component",
    "ComponentError",
    "Framework",
    "Offer",
    "Output",
    "Param",
    "SettingError",
    "Source",
    "hookimpl",
    "output",
    "set_param",
    "set_rank",
]
