"""Serving the web UI on the loopback interface."""

import socket

import uvicorn

from keras_jldcf.inference.detector import SaliencyDetector
from keras_rgbd import assets
from keras_rgbd.errors import UserError
from keras_rgbd_apps.web.application import HOST, create_application
from keras_rvtaf import DepthEstimator

DEFAULT_PORTS = range(7860, 7960)


def serve(model: str, depth_model: str, runtime: str, port: int | None, num_threads: int | None = None) -> None:
    """Serve on `port`, or on the first free one of `DEFAULT_PORTS`, until interrupted."""
    with _open_socket(port) as server_socket:
        estimator = DepthEstimator.load(depth_model, runtime, num_threads)
        detector = SaliencyDetector.load(model, runtime, num_threads)
        detector.predict(assets.IMAGE_PATH)  # loads its own depth model, so that nothing is downloaded while serving
        application = create_application(estimator, detector)
        config = uvicorn.Config(application, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
        print(f"Open http://{HOST}:{server_socket.getsockname()[1]}/ in a browser. Ctrl-C stops it.", flush=True)
        uvicorn.Server(config).run([server_socket])


def _open_socket(port: int | None) -> socket.socket:
    if port is not None and not 0 < port < 2**16:
        raise UserError(f"--port must be from 1 to 65535, got {port}")
    for candidate in DEFAULT_PORTS if port is None else [port]:
        try:
            return socket.create_server((HOST, candidate))
        except OSError:
            continue
    raise UserError(f"port {port or DEFAULT_PORTS[0]} is in use or not permitted; choose another with --port")
