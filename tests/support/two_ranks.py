"""Runs many jobs in one pair of processes, since starting one takes longer than all of them.

A job is a picklable function of `Ranks`. This file is also the launcher and the ranks' program.
"""

import faulthandler
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

HUNG_AFTER_SECONDS = 300


def on_two_ranks(jobs, folder):
    """Returns a function that gives, for a job's name, each rank's result or UserError."""
    (folder / "jobs.pickle").write_bytes(pickle.dumps(jobs))
    launcher = subprocess.run([sys.executable, __file__, "launch", folder], capture_output=True, text=True)

    def results(name):
        paths = [folder / f"{name}.{rank}.pickle" for rank in range(2)]
        assert all(path.exists() for path in paths), f"{name} did not finish:\n{launcher.stderr}"
        return [pickle.loads(path.read_bytes()) for path in paths]

    return results


def launch(folder):
    """torchrun, kept on loopback. Left to itself, its store listens on every interface."""
    from torch.distributed import TCPStore, run

    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    # A multi-tenant server is shared with the store that torchrun then opens on the same port.
    _store = TCPStore(host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    run.main(["--nproc-per-node=2", f"--master-addr={host}", f"--master-port={port}", __file__, "work", folder])


def work(folder):
    from rft.config import ComputeSettings
    from rft.distributed import join_ranks
    from rft.errors import UserError

    with join_ranks(ComputeSettings(device="cpu")) as ranks:
        for name, job in pickle.loads(Path(folder, "jobs.pickle").read_bytes()).items():
            faulthandler.dump_traceback_later(HUNG_AFTER_SECONDS, exit=True)
            try:
                result = job(ranks)
            except UserError as error:
                result = error
            Path(folder, f"{name}.{ranks.rank}.pickle").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    {"launch": launch, "work": work}[sys.argv[1]](sys.argv[2])
