"""Uses the whole service where loopback is the only network, and prints the kernel's counts of attempts.

The kernel sees native libraries as well as Python, and nothing can leave.
"""

import fcntl
import json
import socket
import struct
import sys
from contextlib import closing
from pathlib import Path

from tests.services import TINY, Service, wait_for

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def attempts():
    """Packets with no route; datagrams, such as name look-ups; connections to a local port that is closed."""
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counts = {
        names[0][:-1] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    if (version_6 := Path("/proc/net/snmp6")).exists():
        counts |= dict(map(str.split, version_6.read_text().splitlines()))
    watched = ("IpOutNoRoutes", "Ip6OutNoRoutes", "UdpOutDatagrams", "Udp6OutDatagrams", "TcpAttemptFails")
    return sum(int(counts.get(name, 0)) for name in watched)


def attempts_seen_of_two():
    """Shows that the counts move, with a socket of our own. It leaves loopback up."""
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("", 0))
        address = ("127.0.0.1", own.getsockname()[1])
        assert own.connect_ex(address), "loopback is up already, so this is not a new namespace"
        fcntl.ioctl(own, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
        own.sendto(b"", address)
    return attempts()


def tour(folder):
    with closing(Service(folder)) as service:
        service.start("serve")
        wait_for((service.home / "address").exists, explain=service.logs)
        job = service.train(service.add_shapes(), recipe=TINY | {"steps": 6, "precision": "int8"})
        model = f"/v1/models/{job['model']['name']}"
        image = next((service.data_root / job["dataset"] / "images").iterdir()).read_bytes()
        service.http.post(f"{model}/segment", content=image).raise_for_status()
        for path in (f"{model}/onnx", "/metrics", "/openapi.json", "/"):
            service.http.get(path).raise_for_status()
        return len(list((service.home / "engines").iterdir()))


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    control = attempts_seen_of_two()
    engines = tour(sys.argv[1])
    print(json.dumps({"control": control, "engines": engines, "attempts": attempts() - control}))
