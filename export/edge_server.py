"""A TFLite file behind HTTP, without Docker or TensorFlow. POST a JSON list of texts, or of pairs, to get a list back.

Keep edge.py beside this file. It listens to this machine only, since it asks for no credentials.
"""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from edge import EdgeModel


class Handler(BaseHTTPRequestHandler):
    model: EdgeModel

    def do_POST(self) -> None:
        try:
            texts = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            if not isinstance(texts, list):
                raise ValueError("The body is not a list.")
            status, answer = 200, json.dumps(self.model.predict(texts))
        except ValueError as error:
            status, answer = 400, json.dumps({"error": f'Send a JSON list, such as ["a text"]. {error}'})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(f"{answer}\n".encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the .tflite file")
    parser.add_argument("--port", type=int, default=8000)
    flags = parser.parse_args()
    Handler.model = EdgeModel(flags.model)
    server = ThreadingHTTPServer(("127.0.0.1", flags.port), Handler)
    print(f"Listening at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
