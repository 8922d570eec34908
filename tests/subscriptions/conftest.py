import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = self.path.split("/")[1]
        status = self.server.statuses.get(name, 200)
        if status == 200:
            self.server.received.append((name, body, self.headers["Authorization"]))
        self.send_response(status)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    """Webhooks on loopback, told apart by the first folder of their paths."""
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.statuses = [], {}
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
