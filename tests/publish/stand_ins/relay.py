"""A link to a real server that breaks, for protocols other than HTTP."""

import random
import select
import socket
import socketserver
import threading
from contextlib import suppress

_GREETING = 300
"""Anything longer is a request, and not a step in opening a connection."""


class Relay(socketserver.ThreadingTCPServer):
    """It cuts the connection at a share of the requests, before or after passing them on."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, behind, port):
        super().__init__(("127.0.0.1", port), _Link)
        self.behind = behind
        self.chance = random.Random(0)
        self.share = 0
        self.cuts = 0
        self.passed = lambda size: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def survive(self, site, kill_after):
        """Publishes over the bad link, is killed after each of these numbers of bytes, and then finishes."""
        self.share = 0.3
        for limit in kill_after:
            self._kill(site.start_publishing(), limit)
        site.publish()
        self.share = 0
        assert self.cuts

    def _kill(self, process, limit):
        sizes = []
        self.passed = lambda size: sizes.append(size) or (sum(sizes) > limit and process.kill())
        process.communicate(timeout=300)
        assert process.returncode < 0


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.behind)) as far, suppress(OSError):
            for end in (far, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for ready in select.select([self.request, far], [], [])[0]:
                    data = ready.recv(1 << 20)
                    if not data:
                        return
                    if ready is far:
                        self.request.sendall(data)
                        continue
                    luck = relay.chance.random() if len(data) > _GREETING else 1
                    if luck >= relay.share / 2:
                        far.sendall(data)
                        relay.passed(len(data))
                    if luck < relay.share:
                        relay.cuts += 1
                        return
