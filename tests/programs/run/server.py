"""A service that listens on the port in its argument, answers 503 for a while, and then 200."""

import http.server
import sys
import time


class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/health" and time.monotonic() > healthy_from else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


time.sleep(0.3)
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Health)
healthy_from = time.monotonic() + 0.5
server.serve_forever()
