"""A network between a process and a loopback server, which can be slow or fail."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, url, bytes_per_second=None):
        self._target, self._rate = ("127.0.0.1", int(url.rpartition(":")[2])), bytes_per_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"
        # The bytes that have gone to the server, and come from it.
        self.sent = self.received = 0
        self._open, self._sockets = threading.Event(), []
        self._open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def partition(self):
        """Nothing gets through, and nobody is told."""
        self._open.clear()

    def heal(self):
        self._open.set()

    def reset(self):
        """End every connection."""
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()
        self.heal()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            self._sockets += (client, server)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pass, args=(server, client, "received"))
            back.daemon = True
            back.start()
            self._pass(client, server, "sent")
            back.join()

    def _pass(self, source, target, counter):
        with suppress(OSError):
            while data := source.recv(32_768):
                self._open.wait()
                if self._rate:
                    # The pause is the link's speed, not a wait for anything.
                    time.sleep(len(data) / self._rate)
                target.sendall(data)
                setattr(self, counter, getattr(self, counter) + len(data))
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
