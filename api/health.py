"""`GET /healthz`: 200 once a model can answer, 503 until then."""

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from chat.models import Models


def routes(models: Models) -> list[Route]:
    async def health(request: Request) -> JSONResponse:
        status = models.status
        state = "ready" if status.loaded else "failed" if status.error and not status.loading else "loading"
        return JSONResponse({"status": state}, 200 if status.loaded else 503)

    return [Route("/healthz", health)]
