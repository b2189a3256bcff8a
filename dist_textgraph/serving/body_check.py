"""Rejects a JSON body with too many values before it is parsed.

Parsing and validating a million small values takes gigabytes, although they fit the size limit.
"""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from dist_textgraph.serving.schemas import MAX_TEXT_COUNT

MAX_VALUE_COUNT = 4 * MAX_TEXT_COUNT
"""Twice that of the largest valid request, so that smaller mistakes get a precise error."""


class BoundedJsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_bounded_request(request: Request) -> Response:
            if has_too_many_values(await request.body()):
                message = f"expected only `texts` and `names`, of at most {MAX_TEXT_COUNT} strings"
                raise RequestValidationError([{"loc": ["body"], "msg": message}])
            return await handle_request(request)

        return handle_bounded_request


def has_too_many_values(body: bytes) -> bool:
    """Count the strings, and the separators and brackets between them."""
    unescaped_body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped_body.count(b'"') > 2 * MAX_VALUE_COUNT:
        return True
    structure = b"".join(unescaped_body.split(b'"')[::2])
    return sum(map(structure.count, b",[{")) > MAX_VALUE_COUNT
