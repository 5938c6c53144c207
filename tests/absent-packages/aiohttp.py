"""Only the loopback server needs aiohttp, so the command runs without it, as it does for users.

nats-py and the SDKs import it wherever it is installed, which slows the start of every process.
"""

raise ImportError("aiohttp is not a dependency of nightcrew")
