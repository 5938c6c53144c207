"""The streams that nightcrew keeps on a bus, and how many copies each has."""

import logging
from contextlib import suppress

import nats.js.errors
from nats.js import JetStreamContext, api

log = logging.getLogger(__name__)

LOG, JOBS, TRANSCRIPTS, WAKE = (f"NIGHTCREW_{n}" for n in ("LOG", "JOBS", "TRANSCRIPTS", "WAKE"))
OBJECTS = "nightcrew"
_STREAMS = (
    api.StreamConfig(name=LOG, subjects=["nightcrew.log.>"]),
    api.StreamConfig(name=TRANSCRIPTS, subjects=["nightcrew.transcript.>"]),
    api.StreamConfig(name=WAKE, subjects=["nightcrew.wake.>"], max_msgs_per_subject=1),
    api.StreamConfig(
        name=JOBS, subjects=["nightcrew.jobs.>"], retention=api.RetentionPolicy.WORK_QUEUE
    ),
)
STORE = f"OBJ_{OBJECTS}"
NAMES = (LOG, TRANSCRIPTS, WAKE, JOBS, STORE)
_NAME_IN_USE = 10058


async def provide(js: JetStreamContext, replicas: int) -> None:
    """Safe to repeat, and to do from many processes at once. Consumers follow their stream."""
    present = {}
    for info in await js.streams_info():
        # A power cut can empty a stream so that it hides what it is given next.
        hides = not info.state.messages and info.state.first_seq > info.state.last_seq + 1
        if hides and info.config.name in NAMES:
            with suppress(nats.js.errors.NotFoundError):
                await js.delete_stream(info.config.name)
        else:
            present[info.config.name] = info.config
    for name, config in (*((config.name, config) for config in _STREAMS), (STORE, None)):
        try:
            if found := present.get(name):
                await _raise(js, found, replicas)
            elif config:
                await js.add_stream(config.evolve(num_replicas=replicas))
            else:
                await js.create_object_store(OBJECTS, replicas=replicas)
        except nats.js.errors.APIError as error:
            if error.err_code != _NAME_IN_USE:
                raise


async def _raise(js: JetStreamContext, config: api.StreamConfig, replicas: int) -> None:
    if (config.num_replicas or 1) < replicas:
        try:
            await js.update_stream(config.evolve(num_replicas=replicas))
        except nats.js.errors.APIError as error:
            # The stream works as it is, and the next process to connect tries again.
            log.warning("%s cannot have %d replicas: %s", config.name, replicas, error.description)
