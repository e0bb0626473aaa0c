"""A proxy that logs each connection and leads it to the fake cloud: proxy.py HOST:PORT."""

import contextlib
import pathlib
import re
import socket
import sys
import threading


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


def serve(client: socket.socket, cloud: str) -> None:
    with contextlib.suppress(OSError):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            head += byte
        with open("/srv/proxy.log", "ab") as log:
            log.write(head)
        host, port = cloud.split(":")
        server = socket.create_connection((host, int(port)))
        if head.startswith(b"CONNECT "):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            server.sendall(re.sub(rb" http://[^/]+", b" ", head, count=1))
        threading.Thread(target=copy, args=(server, client)).start()
        copy(client, server)


listener = socket.create_server(("127.0.0.1", 0))
pathlib.Path("/srv/port.new").write_text(str(listener.getsockname()[1]))
pathlib.Path("/srv/port.new").rename("/srv/port")
while True:
    threading.Thread(target=serve, args=(listener.accept()[0], sys.argv[1])).start()
