"""What both OpenAI wires do differently when the server is OpenAI's own."""

from hashlib import blake2b

import msgspec

from common.domain.mission.mission import ModelSpec
from common.models.prompt import Prompt
from common.models.settings import host


def is_hosted(spec: ModelSpec) -> bool:
    return spec.base_url is None or f".{host(spec)}".endswith(".api.openai.com")


def cache_key(prompt: Prompt) -> str:
    """The same for all requests that share a prefix, so that they are routed to its cache."""
    shared = msgspec.json.encode((prompt.system, prompt.tools))
    return f"nightcrew-{blake2b(shared, digest_size=12).hexdigest()}"
