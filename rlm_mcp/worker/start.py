"""Where a sandbox process begins. Its one argument is the options, as JSON."""

import json
import os
import sys

from rlm_mcp.worker import keeper


def main() -> None:
    options = json.loads(sys.argv[1])
    # The keeper splits off first, while this process is still small.
    keeper.fork_worker()
    # Threads that a numeric library starts on import would not survive in a standby.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    from rlm_mcp.worker.loop import serve

    serve(**options)
