"""A web server for clients that send a key: locked_server.py PORT KEY PID_FILE."""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.headers["Key"] == sys.argv[2] else 403)
        self.send_header("Content-Length", "4")
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"data")


with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
    Path(sys.argv[3]).write_text(str(os.getpid()))
    server.serve_forever()
