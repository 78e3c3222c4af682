"""Runs pyghmi's fakebmc on 127.0.0.1. It has no option for that."""

from functools import partialmethod
from typing import Any

from pyghmi.cmd import fakebmc  # type: ignore
from pyghmi.ipmi import console  # type: ignore
from pyghmi.ipmi.private import serversession, session  # type: ignore


class EarlyConsole(console.ServerConsole):  # type: ignore
    """The constructor already takes keys, which are echoed only once the BMC holds the console."""

    def __init__(self, ipmi_session: Any, echo: Any) -> None:
        echo.__self__.sol = self
        super().__init__(ipmi_session, echo)


console.ServerConsole = EarlyConsole
server = serversession.IpmiServer
server.__init__ = partialmethod(server.__init__, address="127.0.0.1")
# Where it sends the datagram that wakes its own IO thread.
session.myself = "127.0.0.1"
fakebmc.main()
