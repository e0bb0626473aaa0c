"""Serves a folder over HTTP and HTTPS, as the hosts do that scripts download from.

Arguments: the address, the folder, and a PEM file with the certificate and its key.
A file NAME.redirect holds where NAME leads. Paths with /private/ need an Authorization header,
and those with /signed/ a signature in their query. A folder NAME.git is served by git itself.
"""

import http.server
import os
import pathlib
import ssl
import subprocess
import sys
import threading

address, folder, certificate = sys.argv[1:]


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve_git(self, path, query):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        git = subprocess.run(
            ["git", "http-backend"],
            input=sent,
            env=variables,
            capture_output=True,
            check=False,
        )
        head, _, body = git.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200")[:3]), headers.items(), body)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        redirect = pathlib.Path(self.translate_path(path) + ".redirect")
        if "/private/" in path and "Authorization" not in self.headers:
            self.reply(401, [("WWW-Authenticate", 'Basic realm="private"')])
        elif "/signed/" in path and "signature=" not in query:
            self.reply(403, [])
        elif redirect.exists():
            self.reply(302, [("Location", redirect.read_text())])
        elif ".git/" in path:
            self.serve_git(path, query)
        else:
            super().do_GET()

    do_POST = do_GET


os.chdir(folder)
plain = http.server.ThreadingHTTPServer((address, 80), Handler)
secure = http.server.ThreadingHTTPServer((address, 443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(certificate)
secure.socket = context.wrap_socket(
    secure.socket, server_side=True, do_handshake_on_connect=False
)
threading.Thread(target=plain.serve_forever, daemon=True).start()
print("ready", flush=True)
secure.serve_forever()
