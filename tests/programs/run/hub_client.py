"""Stands in for the Hugging Face hub's client."""

import contextlib
import socket


def fetch(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1) as connection:
        connection.recv(1)
