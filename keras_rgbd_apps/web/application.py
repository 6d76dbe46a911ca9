"""The web UI's HTTP interface.

The page holds every setting and sends them with each request, so a view and a download of the same settings cannot
differ. The server keeps only the decoded images and their cached results, in memory.
"""

import io
import secrets
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from keras_jldcf.inference.detector import SaliencyDetector
from keras_rgbd import assets
from keras_rgbd.errors import UserError
from keras_rgbd.files.decoding import MAX_STREAM_BYTES
from keras_rgbd.files.images import DecodedImage, read_image
from keras_rgbd_apps.web.downloads import encode_download
from keras_rgbd_apps.web.report import build_report
from keras_rgbd_apps.web.session import ImageSession
from keras_rgbd_apps.web.settings import Settings, parse_settings
from keras_rgbd_apps.web.views import encode_view
from keras_rvtaf import DepthEstimator

HOST = "127.0.0.1"
MAX_SESSION_COUNT = 6  # beyond this, the least recently used image is dropped

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_application(estimator: DepthEstimator, detector: SaliencyDetector) -> Starlette:
    """Return the ASGI application, which answers only its own page on this computer."""
    sessions: OrderedDict[str, ImageSession] = OrderedDict()  # only the event loop's thread uses it

    def add_session(session: ImageSession, credit: str = "") -> Response:
        sessions[session_id := secrets.token_urlsafe()] = session
        while len(sessions) > MAX_SESSION_COUNT:
            sessions.popitem(last=False)
        height, width = session.image.pixels.shape[:2]
        name = Path(session.image.name).name
        return JSONResponse({"id": session_id, "name": name, "width": width, "height": height, "credit": credit})

    def get_session(request: Request) -> ImageSession:
        if (session_id := request.path_params["id"]) not in sessions:
            raise HTTPException(410, "The server no longer has this image. Open it again.")
        sessions.move_to_end(session_id)
        return sessions[session_id]

    async def open_upload(request: Request) -> Response:
        return add_session(ImageSession(await _read_upload(request), estimator, detector))

    async def open_sample(request: Request) -> Response:
        session = ImageSession(read_image(assets.IMAGE_PATH), estimator, detector, assets.FOCAL_LENGTH)
        return add_session(session, assets.IMAGE_CREDIT)

    async def close_image(request: Request) -> Response:
        sessions.pop(request.path_params["id"], None)
        return Response(status_code=204)

    async def set_background(request: Request) -> Response:
        session = get_session(request)
        session.background_image = await _read_upload(request)
        return Response(status_code=204)

    def create_result_route(path: str, respond: Callable[[ImageSession, Settings, str], Response]) -> Route:
        async def handle_request(request: Request) -> Response:
            session = get_session(request)
            settings = parse_settings(request.query_params.get("settings", "{}"), session.image.pixels.shape[:2])

            def respond_exclusively() -> Response:
                with session.lock:
                    return respond(session, settings, request.path_params.get("name", ""))

            return await run_in_threadpool(respond_exclusively)

        return Route("/images/{id}" + path, handle_request)

    routes = [
        Route("/images", open_upload, methods=["POST"]),
        Route("/images/sample", open_sample, methods=["POST"]),
        Route("/images/{id}", close_image, methods=["DELETE"]),
        Route("/images/{id}/background", set_background, methods=["PUT"]),
        create_result_route("/report", lambda session, settings, _: JSONResponse(build_report(session, settings))),
        create_result_route("/views/{name}", lambda *arguments: Response(encode_view(*arguments))),
        create_result_route("/downloads/{name}", lambda *arguments: Response(encode_download(*arguments))),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    middleware = [
        Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),  # against DNS rebinding
        Middleware(BaseHTTPMiddleware, dispatch=_enforce_same_origin),
    ]
    return Starlette(routes=routes, middleware=middleware, exception_handlers={UserError: _report_user_error})


async def _enforce_same_origin(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Reject requests that another site's page makes, and forbid this page to load anything from elsewhere."""
    own_origin = f"http://{request.headers['host']}"
    if request.headers.get("origin", own_origin) != own_origin:
        return PlainTextResponse("Cross-origin requests are not accepted", 403)
    response = await call_next(request)
    response.headers.update(_RESPONSE_HEADERS)
    return response


def _report_user_error(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 422)


async def _read_upload(request: Request) -> DecodedImage:
    """Decode the request's body, a file named by the `name` parameter."""
    file = io.BytesIO()
    file.name = request.query_params.get("name") or "image"
    async for chunk in request.stream():
        file.write(chunk)
        if file.tell() > MAX_STREAM_BYTES:
            raise UserError(f"{file.name}: exceeds the limit of {MAX_STREAM_BYTES // 2**20} MiB; downscale it first")
    file.seek(0)
    return await run_in_threadpool(read_image, file)
