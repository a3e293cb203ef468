"""An MCP server of any protocol version that says whatever a test wants.

It uses no SDK, since an SDK would refuse to send most of it. It runs over HTTP in the test's
process, or as a program over stdio with a quirk that its argument names.
"""

import json
import os
import queue
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# From this version on there are no sessions, and no `initialize`.
SESSIONLESS = "2026-07-28"


def tool(name, schema=None, **fields):
    return {"name": name, "inputSchema": schema or {"type": "object"}, **fields}


def text(words):
    return {"type": "text", "text": words}


class OddServer:
    def __init__(self):
        self.version = "2025-06-18"
        self.page = lambda cursor: {"tools": self.tools}
        self.tools = [tool("echo")]
        # By default, a tool's result is its argument `result`.
        self.result = lambda name, arguments: arguments.get("result", {"content": [text("done")]})
        # It may give an HTTP status and a body in place of the answer to a method.
        self.refuse = lambda method: None
        self.unknown_session_status = 404
        # If it is a queue, the server speaks only the old SSE transport, and these are its events.
        self.events = None
        self.sessions = set()
        self.methods = []
        self.calls = []
        self.awake = threading.Event()
        self.awake.set()

    def answer(self, request):
        method, params = request["method"], request.get("params", {})
        if method == "server/discover" and self.version == SESSIONLESS:
            result = {"supportedVersions": [SESSIONLESS], "capabilities": {}}
        elif method == "initialize":
            about = {"name": "odd", "version": "1"}
            result = {"protocolVersion": self.version, "capabilities": {}, "serverInfo": about}
        elif method == "tools/list":
            result = self.page(params.get("cursor"))
        elif method == "tools/call":
            self.calls.append(params["name"])
            result = self.result(params["name"], params["arguments"])
        else:
            error = {"code": -32601, "message": "no such method"}
            return {"jsonrpc": "2.0", "id": request["id"], "error": error}
        if self.version == SESSIONLESS:
            result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.odd = self
        self._http.handle_error = lambda *_: None  # Clients hang up on purpose.
        self.url = f"http://127.0.0.1:{self._http.server_port}/mcp"
        threading.Thread(target=self._http.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        if self.events:
            self.events.put(None)
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        odd = self.server.odd
        if not odd.events:
            return self._send(405)
        odd.events.put(None)
        events = odd.events = queue.Queue()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        while event := events.get():
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        return None

    def do_POST(self):
        odd = self.server.odd
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, session = request["method"], self.headers["mcp-session-id"]
        odd.methods.append(method)
        odd.awake.wait()
        if refusal := odd.refuse(method):
            return self._send(*refusal)
        if odd.events:
            if self.path == "/messages" and "id" in request:
                odd.events.put(odd.answer(request))
            return self._send(202 if self.path == "/messages" else 405)
        if method == "initialize":
            odd.sessions.add(session := uuid.uuid4().hex)
        if session not in odd.sessions and odd.version != SESSIONLESS:
            return self._send(odd.unknown_session_status if session else 400)
        return self._send(200, odd.answer(request), session) if "id" in request else self._send(202)

    def _send(self, status, body=None, session=None):
        if status is None:
            return  # It hangs up.
        self.send_response(status)
        streams = status == 200
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        if session:
            self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(
            (f"data: {json.dumps(body)}\n\n" if streams else json.dumps(body)).encode()
        )

    def log_message(self, *_):
        pass


def stdio_settings(quirk):
    return {"command": sys.executable, "args": [__file__, quirk]}


def _serve_stdio(quirk):
    odd = OddServer()
    odd.version = "2024-11-05"
    odd.result = lambda name, arguments: {"content": [text(str(os.getpid()))]}
    for request in map(json.loads, sys.stdin):
        if quirk == "exits" or (quirk == "strict" and request["method"] == "server/discover"):
            return
        if quirk == "junk":
            os.write(1, b'Listening...\n\xff\xfe\n\n{"level": "info"}\n')
        if quirk == "grows" and request["method"] == "tools/call":
            odd.tools.append(tool("new"))
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
        if "id" in request and quirk != "hangs":
            print(json.dumps(odd.answer(request)), flush=True)


if __name__ == "__main__":
    _serve_stdio(sys.argv[1])
