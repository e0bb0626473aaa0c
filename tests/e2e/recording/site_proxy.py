"""A site's proxy on port 3128 of an address. It leads everything to that address, and logs it."""

import base64
import contextlib
import pathlib
import re
import socket
import sys
import threading

address = sys.argv[1]
log = pathlib.Path("/srv/proxy.log")


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def serve(client):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += client.recv(1)
    credentials = re.search(rb"(?i)proxy-authorization: Basic (\S+)", head)[1]
    with log.open("ab") as lines:
        lines.write(b" ".join([*head.split()[:2], base64.b64decode(credentials)]))
        lines.write(b"\n")
    if head.startswith(b"CONNECT "):
        server = socket.create_connection((address, 443))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    else:
        server = socket.create_connection((address, 80))
        server.sendall(re.sub(rb" http://[^/]+", b" ", head, count=1))
    threading.Thread(target=copy, args=(server, client)).start()
    copy(client, server)


listener = socket.create_server((address, 3128))
log.touch()
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],)).start()
