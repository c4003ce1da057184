"""A stand-in for Confluent's schema registry: the part of its REST API that its clients use."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient

USER, PASSWORD = "scorer", "s3cr/et"


class Registry(ThreadingHTTPServer):
    """While `outage` is a status it answers with that, and while it is 0 it hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schemas, self.subjects, self.outage, self.refused = [], {}, None, 0
        self.url = f"http://{USER}:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, query, body):
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if not 0 < int(found[1]) <= len(self.schemas):
                return 404, {"error_code": 40403, "message": "Schema not found"}
            return 200, self._shown(int(found[1]), query)
        if not (found := re.fullmatch(r"/subjects/([^/]+)(?:/versions(?:/(\d+))?)?", path)):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject = unquote(found[1])
        ids = self.subjects.setdefault(subject, [])
        if body:
            self.schemas += [body] * (body not in self.schemas)
            id = self.schemas.index(body) + 1
            ids += [id] * (id not in ids)
        else:
            id = ids[int(found[2]) - 1]
        return 200, self._shown(id, query) | {
            "subject": subject,
            "id": id,
            "version": ids.index(id) + 1,
        }

    def _shown(self, id, query):
        """The real one leaves out the type of Avro, and gives Protobuf as source unless asked."""
        schema = {k: v for k, v in self.schemas[id - 1].items() if v != "AVRO"}
        if schema.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]:
            schema["schema"] = 'syntax = "proto3";'
        return schema


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        secret = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if server.outage is not None:
            server.refused += 1
            status, answer = server.outage, "<html>Unavailable</html>"
        elif self.headers.get("Authorization") != f"Basic {secret}":
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, answer = server.answer(url.path, parse_qs(url.query), body)
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
