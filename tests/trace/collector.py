"""An OTLP/HTTP collector on loopback."""

from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = b""

    @property
    def resource_spans(self):
        # Protocol buffers that are joined read as one, with their lists joined.
        return ExportTraceServiceRequest.FromString(self.received).resource_spans

    @property
    def spans(self):
        return [span for part in self.resource_spans for scope in part.scope_spans for span in scope.spans]

    def ancestry(self, span):
        parent = next((other for other in self.spans if other.span_id == span.parent_span_id), None)
        return [span.name, *(self.ancestry(parent) if parent else [])]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received += self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.path == "/v1/traces" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()


def attributes(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}
