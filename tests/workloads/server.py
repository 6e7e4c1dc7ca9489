"""Python's threaded web server, with a thread for each request, and its own clients."""

import http.server
import sys
import threading
import time
import urllib.request
import zlib


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = zlib.compress(repr(list(range(3000))).encode())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def ask(count):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(count):
        with opener.open(f"http://127.0.0.1:{server.server_port}/") as answer:
            answer.read()


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
# It waits for longest of all, and uses the least CPU time.
sleeper = threading.Thread(target=time.sleep, args=(1000,), daemon=True)
sleeper.start()
print(sleeper.native_id)
threading.Thread(target=server.serve_forever, daemon=True).start()
clients = [threading.Thread(target=ask, args=(int(sys.argv[1]) // 3,)) for _ in range(3)]
for client in clients:
    client.start()
for client in clients:
    client.join()
