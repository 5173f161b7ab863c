"""The HTTP server through which a client's calls are recorded."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def record(calls, call):
    """A read that was repeated since the last change adds nothing."""
    changes = [n for n, it in enumerate(calls) if it["method"] not in ("GET", "HEAD")]
    if call not in calls[max(changes, default=0) :]:
        calls.append(call)


@contextmanager
def relaying(forward):
    """Yields its URL. `forward(method, target, headers, body)` returns the reply to pass back."""

    class Relay(BaseHTTPRequestHandler):
        def read_body(self):
            if "chunked" not in self.headers.get("transfer-encoding", ""):
                return self.rfile.read(int(self.headers.get("content-length", 0)))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body

        def relay(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            headers.pop("transfer-encoding", None)
            reply = forward(self.command, self.path, headers, self.read_body())
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.data)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
