"""Relays to the fake cloud, as a TLS server or as a proxy: relay.py tls|proxy HOST:PORT."""

import contextlib
import pathlib
import socket
import ssl
import sys
import threading


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


def serve(client: socket.socket, kind: str, cloud: str) -> None:
    with contextlib.suppress(OSError):
        if kind == "tls":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain("/srv/server.pem", "/srv/server.key")
            client = context.wrap_socket(client, server_side=True)
        else:
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
                head += byte
            with open("/srv/proxy.log", "ab") as log:
                log.write(head)
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        host, port = cloud.split(":")
        server = socket.create_connection((host, int(port)))
        threading.Thread(target=copy, args=(server, client)).start()
        copy(client, server)


listener = socket.create_server(("127.0.0.1", 0))
pathlib.Path("/srv/port.new").write_text(str(listener.getsockname()[1]))
pathlib.Path("/srv/port.new").rename("/srv/port")
while True:
    threading.Thread(target=serve, args=(listener.accept()[0], *sys.argv[1:])).start()
