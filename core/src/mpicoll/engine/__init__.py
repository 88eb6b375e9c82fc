"""Running a collective: arguments, operators, the channel, the executors, requests and progress."""

from .call import Call
from .scheduled import Scheduled
from .startup import describe

__all__ = ["Call", "Scheduled", "describe"]
