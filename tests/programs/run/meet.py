"""Starts four ranks that meet at a server of its own. The rank in its argument sleeps first."""

import os
import socket
import subprocess
import sys
import time

if "RANK" in os.environ:
    if os.environ["RANK"] == sys.argv[1]:
        time.sleep(2)
    socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).recv(1)
    sys.exit()

with socket.create_server(("127.0.0.1", 0)) as server:
    common = {**os.environ, "PORT": str(server.getsockname()[1])}
    command = [sys.executable, "-S", *sys.argv]
    ranks = [subprocess.Popen(command, env={**common, "RANK": str(rank)}) for rank in range(4)]
    for connection, _ in [server.accept() for _ in ranks]:
        connection.close()
    sys.exit(max(rank.wait() for rank in ranks))
