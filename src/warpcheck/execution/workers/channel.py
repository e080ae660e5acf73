"""Messages between two of our own processes. Importing this does not import torch."""

import io
import pickle
import select
import socket
import struct
import threading
from collections.abc import Callable
from typing import Any

REDUCERS: dict[type, Callable[[Any], Any]] = {}
"""Quicker ways to pickle a type than its own."""

_NUMBER = struct.Struct("!Q")
_MOST_JOINED_BYTES = 2**18


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._sending = threading.Lock()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object) -> None:
        stream = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        pickler = pickle.Pickler(stream, protocol=5, buffer_callback=buffers.append)
        pickler.dispatch_table = REDUCERS
        pickler.dump(message)
        parts = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
        header = b"".join(map(_NUMBER.pack, [len(parts), *map(len, parts)]))
        # Each write wakes the other process, which costs more than copying a small message.
        if sum(map(len, parts)) <= _MOST_JOINED_BYTES:
            header, parts = b"".join([header, *parts]), []
        with self._sending:
            self._socket.sendall(header)
            for part in parts:
                self._socket.sendall(part)

    def has_message(self) -> bool:
        """Also true once the other side has gone."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def receive(self) -> Any:
        """Raises `EOFError` once the other side has gone."""
        (count,) = _NUMBER.unpack(self._read(_NUMBER.size))
        lengths = [length for (length,) in _NUMBER.iter_unpack(self._read(count * _NUMBER.size))]
        message, *buffers = map(self._read, lengths)
        return pickle.loads(message, buffers=buffers)

    def close(self) -> None:
        self._socket.close()

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            try:
                received = self._socket.recv_into(rest)
            except ConnectionError:
                received = 0
            if not received:
                raise EOFError
            rest = rest[received:]
        return data
