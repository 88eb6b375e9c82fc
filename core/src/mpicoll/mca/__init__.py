"""The component architecture: settings, discovery, life cycle. It knows nothing of collectives or MPI."""

from .component import INTERFACE_VERSION, hookimpl
from .errors import ComponentError, SettingError
from .params import Param, set_param
from .streams import output

__all__ = ["INTERFACE_VERSION", "ComponentError", "Param", "SettingError", "hookimpl", "output", "set_param"]
