"""Serve an exported SavedModel on loopback with TensorFlow alone, to try a client without TensorFlow Serving.

It implements the status, metadata and predict requests of that server's REST API, for the latest version.

    python examples/rest_server.py served/depth
"""

import argparse
import base64
import json
import re
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

ROUTE = re.compile(r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>\d+))?(?P<action>/metadata|:predict)?")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path, help="the directory that holds the numbered versions")
parser.add_argument("--port", type=int, default=8501)
args = parser.parse_args()
version_directory = max(args.model.glob("[0-9]*"), key=lambda path: int(path.name))
model_name, version = args.model.resolve().name, version_directory.name
model = tf.saved_model.load(str(version_directory))


def get_status(request: None) -> dict[str, Any]:
    status = {"error_code": "OK", "error_message": ""}
    return {"model_version_status": [{"version": version, "state": "AVAILABLE", "status": status}]}


def get_metadata(request: None) -> dict[str, Any]:
    signatures = SavedModel.FromString((version_directory / "saved_model.pb").read_bytes()).meta_graphs[0].signature_def
    definitions = {name: MessageToDict(x, True, preserving_proto_field_name=True) for name, x in signatures.items()}
    return {
        "model_spec": {"name": model_name, "signature_name": "", "version": version},
        "metadata": {"signature_def": {"signature_def": definitions}},
    }


def predict(request: Any) -> dict[str, Any]:
    """Answer `instances`, the row format, with `predictions`, and `inputs`, the columnar format, with `outputs`."""
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise ValueError("The request must have either 'instances' or 'inputs'")
    signature_name = request.get("signature_name") or "serving_default"
    if signature_name not in model.signatures:
        raise ValueError(f'Serving signature name: "{signature_name}" not found in signature def')
    signature = model.signatures[signature_name]
    specs = signature.structured_input_signature[1]

    def name_inputs(values: Any) -> dict[str, Any]:
        if not isinstance(values, dict) and len(specs) == 1:  # the name of a single input may be omitted
            return dict.fromkeys(specs, values)
        names = set(values) if isinstance(values, dict) else set()
        if names != specs.keys():
            extra, missing = (",".join(sorted(x)) for x in (names - specs.keys(), specs.keys() - names))
            raise ValueError(
                f"Inputs don't match the signature. Sent extra: {{{extra}}}. Missing but required: {{{missing}}}."
            )
        return values

    if "inputs" in request:
        inputs = name_inputs(request["inputs"])
    else:
        instances = [name_inputs(instance) for instance in request["instances"]]
        inputs = {name: [instance[name] for instance in instances] for name in specs}
    outputs = signature(**{name: tf.constant(inputs[name], spec.dtype) for name, spec in specs.items()})
    columns = {name: tensor.numpy().tolist() for name, tensor in outputs.items()}
    response_key = "outputs" if "inputs" in request else "predictions"
    if len(columns) == 1:
        return {response_key: next(iter(columns.values()))}
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return {response_key: columns if "inputs" in request else rows}


HANDLERS: dict[Any, Callable[[Any], dict[str, Any]]] = {
    ("GET", None): get_status,
    ("GET", "/metadata"): get_metadata,
    ("POST", ":predict"): predict,
}


class RequestHandler(BaseHTTPRequestHandler):
    def handle_request(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = ROUTE.fullmatch(unquote(self.path))
        if not route or (self.command, route["action"]) not in HANDLERS:
            return self.send_json(400, {"error": f"Malformed request: {self.command} {self.path}"})
        if route["name"] != model_name or route["version"] not in (None, version):
            return self.send_json(404, {"error": f"Servable not found for request: {self.path}"})
        try:
            request = json.loads(body or "null", object_hook=lambda x: base64.b64decode(x["b64"]) if "b64" in x else x)
            self.send_json(200, HANDLERS[self.command, route["action"]](request))
        except (ValueError, TypeError, tf.errors.OpError) as error:
            self.send_json(400, {"error": str(error)})

    do_GET = do_POST = handle_request

    def send_json(self, status: int, response: dict[str, Any]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(response, default=lambda data: {"b64": base64.b64encode(data).decode()}).encode())


server = HTTPServer(("127.0.0.1", args.port), RequestHandler)
print(f"Serving at http://127.0.0.1:{server.server_port}/v1/models/{model_name}:predict", flush=True)
server.serve_forever()
