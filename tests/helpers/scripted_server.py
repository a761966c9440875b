"""An OpenAI-compatible endpoint on loopback that says what a test tells it to."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response other than a completion. The body may be an iterator of pieces."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


@contextlib.contextmanager
def serving(script):
    """`script` takes the last message's text, and gives the reply's text or a Raw. Yields the URL and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({"path": self.path, "authorization": self.headers["Authorization"], **body})
            reply = script(body["messages"][-1]["content"])
            if isinstance(reply, str):
                reply = Raw(200, json.dumps({"choices": [{"message": {"content": reply}}]}).encode())
            with contextlib.suppress(OSError):  # the client may have left
                self.send_response(reply.status)
                for name, value in reply.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in [reply.body] if isinstance(reply.body, bytes) else reply.body:
                    self.wfile.write(piece)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
