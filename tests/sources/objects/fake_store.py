"""A small server on loopback that speaks enough S3, Hugging Face Hub and plain HTTP to misbehave on demand."""

import hashlib
import json
import threading
import time
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote
from xml.sax.saxutils import escape

LEAK = "server-quotes-your-secret"


class FakeStore(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.objects = {}
        self.requests = []  # (GET, HEAD or LIST, key)
        # For a key's next GETs ("" for listings): a status, "cut", or a function that is called after a cut.
        self.faults = defaultdict(deque)
        self.status = None  # of every answer
        self.code = "Trouble"  # S3's name for the failure
        self.page_size = 1000
        self.empty_pages = deque()  # the XML of the next listings, which hold no key
        self.validators = lambda data: {"ETag": etag(data), "Last-Modified": "Tue, 01 Jan 2019 00:00:00 GMT"}
        self.index = None  # the links of every index page
        self.delay = 0
        self.busy = self.most_busy = 0
        self.lock = threading.Lock()

    def count(self, kind):
        return sum(request[0] == kind for request in self.requests)

    def handle_error(self, request, address):
        """Clients hang up."""


def etag(data):
    return f'"{hashlib.sha1(data).hexdigest()}"'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        store = self.server
        path, _, query = self.path.partition("?")
        key = unquote(path).removeprefix("/bucket").removeprefix("/datasets/me/set/resolve/main").removeprefix("/")
        store.requests.append(("LIST" if "list-type" in query else self.command, key))
        with store.lock:
            store.busy += 1
            store.most_busy = max(store.most_busy, store.busy)
        time.sleep(store.delay)
        with store.lock:
            store.busy -= 1
        fault = store.status or (self.command == "GET" and store.faults[key] and store.faults[key].popleft())
        if isinstance(fault, int) and fault:
            self.answer(fault, f"<Error><Code>{store.code}</Code><Message>{LEAK}</Message></Error>".encode())
        elif path.startswith("/api/"):
            self.hub(path)
        elif "list-type" in query and store.empty_pages:
            self.answer(200, f"<ListBucketResult>{store.empty_pages.popleft()}</ListBucketResult>".encode())
        elif "list-type" in query:
            self.list({name: values[0] for name, values in parse_qs(query).items()})
        elif key in store.objects:
            self.send_object(store.objects[key], fault)
        elif key.endswith("/") and (below := [name[len(key) :] for name in store.objects if name.startswith(key)]):
            links = store.index or {"".join(name.partition("/")[:2]) for name in below} | {"?C=N"}
            self.answer(
                200, "".join(f'<a href="{link}">x</a>' for link in links).encode(), {"Content-Type": "text/html"}
            )
        else:
            self.answer(404, b"")

    do_HEAD = do_POST = do_GET

    def hub(self, path):
        """The data set `me/set` holds every object."""
        rows = {}
        for key, data in self.server.objects.items():
            rows[key] = {"type": "file", "path": key, "size": len(data), "oid": etag(data)}
            while key := key.rpartition("/")[0]:
                rows[key] = {"type": "directory", "path": key, "oid": "0"}
        if "/paths-info/" in path:
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            found = [rows[key] for key in asked if key in rows]
        elif "/tree/main" in path:
            folder = unquote(path.partition("/tree/main")[2]).strip("/")
            found = [row for key, row in rows.items() if key.rpartition("/")[0] == folder]
        else:
            found = {"id": "me/set"}
        self.answer(200, json.dumps(found).encode())

    def list(self, request):
        after, prefix = request.get("continuation-token", ""), request.get("prefix", "")
        keys = sorted(key for key in self.server.objects if key.startswith(prefix) and key > after)
        page = keys[: self.server.page_size]
        rows = "".join(
            f"<Contents><Key>{quote(key)}</Key><Size>{len(data)}</Size><ETag>{etag(data)}</ETag></Contents>"
            for key, data in zip(page, map(self.server.objects.get, page), strict=True)
        )
        if page != keys:
            rows += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{escape(page[-1])}</NextContinuationToken>"
        self.answer(200, f"<ListBucketResult><EncodingType>url</EncodingType>{rows}</ListBucketResult>".encode())

    def send_object(self, data, fault):
        headers = self.server.validators(data)
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        part = data[int(first) : int(last or len(data)) + 1]
        if ranged := "Range" in self.headers:
            headers["Content-Range"] = f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}"
        self.answer(206 if ranged else 200, part, headers, cut=bool(fault))
        if callable(fault):
            fault()

    def answer(self, status, body, headers=None, cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)
        if cut:
            time.sleep(0.1)  # lets the client take what was sent
            self.close_connection = True
