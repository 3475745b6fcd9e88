"""Prints N free loopback ports.

They lie below the range that the kernel gives to outgoing connections, so no client
takes the port of a service while that service is being restarted.
"""

import random
import socket
import sys
from itertools import islice

CANDIDATES = range(12000, 32000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


if __name__ == "__main__":
    # Ports given out for this set of services, but perhaps not bound yet.
    taken = {int(port) for port in sys.argv[2:]}
    shuffled = random.sample(CANDIDATES, len(CANDIDATES))
    free = (port for port in shuffled if port not in taken and is_free(port))
    print(*islice(free, int(sys.argv[1])))
