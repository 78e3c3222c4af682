"""Runs pyghmi's fakebmc on 127.0.0.1. It has no option for that."""

from functools import partialmethod

from pyghmi.cmd import fakebmc  # type: ignore
from pyghmi.ipmi.private import serversession, session  # type: ignore

server = serversession.IpmiServer
server.__init__ = partialmethod(server.__init__, address="127.0.0.1")
# Where it sends the datagram that wakes its own IO thread.
session.myself = "127.0.0.1"
fakebmc.main()
