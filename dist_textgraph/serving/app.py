"""The routes and middleware of `serve`. See docs/using.md."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import pyarrow as pa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from dist_textgraph.artifacts.predictions import get_probabilities
from dist_textgraph.inference.predictor import Predictor
from dist_textgraph.serving.body_check import BoundedJsonRoute
from dist_textgraph.serving.schemas import MAX_BODY_BYTES, Documents, Prediction, Predictions

MONITORED_ROUTES = ("/predict", "/health", "/metrics")
DURATION_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
MAX_REPORTED_ERROR_COUNT = 10


def create_app(predictor: Predictor, allowed_hosts: list[str]) -> FastAPI:
    """Create the application. It accepts only requests with a Host header in `allowed_hosts`."""
    app = FastAPI(title="dist-textgraph", docs_url=None, redoc_url=None)  # those pages use a CDN
    app.router.route_class = BoundedJsonRoute
    request_metrics = _RequestMetrics()

    # The handlers' names are OpenAPI operation ids.
    @app.post("/predict")
    def predict(documents: Documents) -> Predictions:
        predictions = _predict_documents(predictor, documents)
        request_metrics.document_counter.inc(len(predictions))
        return Predictions(predictions=predictions)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "model": predictor.model_name, "classes": predictor.classes}

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(request_metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.exception_handler(RequestValidationError)(_report_validation_errors)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
    app.middleware("http")(request_metrics.record_request)
    return app


def _predict_documents(predictor: Predictor, documents: Documents) -> list[Prediction]:
    if not documents.texts:
        return []
    columns = {"id": [""] * len(documents.texts), "text": documents.texts}
    if documents.names:
        columns["name"] = documents.names
    rows = predictor.predict(pa.record_batch(columns))
    return [
        Prediction(
            predicted=predicted_class,
            confidence=max(probabilities),
            probabilities=dict(zip(predictor.classes, probabilities, strict=True)),
        )
        for predicted_class, probabilities in zip(
            rows["predicted"].to_pylist(), get_probabilities(rows).tolist(), strict=True
        )
    ]


async def _report_validation_errors(_: Request, exception: RequestValidationError) -> Response:
    """Respond with locations and messages only. FastAPI's default echoes the whole request."""
    errors = exception.errors()[:MAX_REPORTED_ERROR_COUNT]
    details = [{"loc": error["loc"], "msg": error["msg"]} for error in errors]
    return JSONResponse({"detail": details}, 422)


class _RequestMetrics:
    """The server's Prometheus metrics."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        options: dict[str, Any] = {"namespace": "dist_textgraph", "registry": self.registry}
        self.request_counter = Counter("requests", "HTTP requests", ["route", "status"], **options)
        self.document_counter = Counter("predicted_documents", "Documents classified", **options)
        self.duration_histogram = Histogram(
            "request_duration_seconds",
            "Duration of /predict requests",
            buckets=DURATION_BUCKETS_SECONDS,
            **options,
        )

    async def record_request(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        start_time, route, status_code = time.perf_counter(), request.url.path, 500
        try:
            response = await call_next(request)
            status_code = response.status_code
            return response
        finally:
            route_label = route if route in MONITORED_ROUTES else "other"
            self.request_counter.labels(route_label, status_code).inc()
            if route == "/predict":
                self.duration_histogram.observe(time.perf_counter() - start_time)
