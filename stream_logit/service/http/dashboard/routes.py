"""The page, its files and its data. The page names them all by relative URLs."""

from pathlib import Path

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from stream_logit.service.http.dashboard.view import view
from stream_logit.service.http.dashboard.weights_view import Query, WeightsView
from stream_logit.service.published import PublishedState

_CHART_LIBRARY = "plotly.min.js"
_HEADERS = {
    # The browser may load from this service alone. Plotly writes styles inline.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def dashboard_routes(published: PublishedState) -> list[Route]:
    own_files = StaticFiles(directory=Path(__file__).with_name("static"))
    plotly_files = StaticFiles(packages=[("plotly", "package_data")])  # Found, not imported.

    async def file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        files = plotly_files if name == _CHART_LIBRARY else own_files
        response = await files.get_response(name, request.scope)
        response.headers.update(_HEADERS)
        return response

    def data(request: Request) -> Response:
        if not ((snapshot := published.snapshot()) and (model := published.scorer)):
            return JSONResponse({"starting": True}, headers=_HEADERS)
        try:
            query = msgspec.json.decode(request.query_params.get("query", "{}"), type=Query)
        except msgspec.DecodeError as error:
            return JSONResponse({"error": f"bad query: {error}"}, 400, _HEADERS)
        weights = WeightsView(snapshot, model, query).as_json()
        # It writes NaN and infinity as null.
        body = msgspec.json.encode(view(snapshot) | {"weights": weights})
        return Response(body, headers=_HEADERS, media_type="application/json")

    return [Route("/", file), Route("/dashboard/view.json", data), Route("/dashboard/{name}", file)]
