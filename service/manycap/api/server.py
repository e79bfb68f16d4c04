"""Loads the model and runs the HTTP service until it is told to stop."""

import logging

import uvicorn

from manycap.api.app import create_app
from manycap.engine.model import Model
from manycap.engine.scheduler import Scheduler
from manycap.settings import Settings

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int) -> None:
    model = Model(settings)
    model.warm_up()
    log.info("Serving %s on the %s", model.manifest.model, model.device)
    with Scheduler(model, settings) as scheduler:
        uvicorn.run(create_app(scheduler, settings), host=host, port=port)
