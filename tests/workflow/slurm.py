"""A one-node SLURM on loopback, from Debian's packages, with two stand-in GPUs and no accounting."""

import os
import shutil
import socket
import stat
import subprocess
import time
from contextlib import ExitStack, contextmanager

PROGRAMS = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch", "srun")


def obstacle():
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"SLURM is not installed: there is no {missing[0]} (apt-get install slurm-wlm munge)"
    return "starting SLURM takes root" if os.geteuid() else None


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _configure(folder):
    host = socket.gethostname().split(".")[0]
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": _free_port(),
        "SlurmdPort": _free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",  # a requeued job waits so long
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SlurmdParameters": "config_overrides",  # the node may claim more than the machine has
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=2",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        "KillWait": 2,
        "MinJobAge": 3600,  # so that the tests can read what finished jobs asked for
        "MailProg": "/bin/true",
        "GresTypes": "gpu",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000 Gres=gpu:2",
        "PartitionName": "\nPartitionName=".join(
            f"{name} Nodes=ALL" for name in ("main Default=YES", "mine", "urgent PriorityTier=2")
        ),
    }
    (folder / "slurm.conf").write_text(
        "".join(f"{key}={value}\n" for key, value in settings.items())
    )
    for number in range(2):
        os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    # The jobstep plugin clears every SLURM_ variable before it calls srun.
    srun = folder / "bin/srun"
    srun.parent.mkdir()
    srun.write_text(
        f'#!/bin/sh\nexport SLURM_CONF={folder}/slurm.conf\nexec {shutil.which("srun")} "$@"\n'
    )
    srun.chmod(0o755)
    return {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{srun.parent}:{os.environ['PATH']}"}


def _wait(ready, folder):
    deadline = time.monotonic() + 60
    while not ready():
        assert time.monotonic() < deadline, (folder / "daemons.log").read_text()
        time.sleep(0.2)


@contextmanager
def cluster(folder):
    """Yields the environment variables with which to use it."""
    variables = _configure(folder)
    environment = os.environ | variables
    subprocess.run(["mungekey", "--keyfile", folder / "munge.key"], check=True)
    munge = [
        f"--{option}={folder}/munge.{name}"
        for option, name in (
            ("key-file", "key"),
            ("socket", "socket"),
            ("pid-file", "pid"),
            ("seed-file", "seed"),
        )
    ]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))
        for command in (
            ["munged", "--foreground", "--force", *munge],
            ["slurmctld", "-D"],
            ["slurmd", "-D"],
        ):
            daemon = stack.enter_context(
                subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            )
            stack.callback(daemon.terminate)
            _wait((folder / "munge.socket").exists, folder)
        state = ["sinfo", "--noheader", "--format=%t"]
        _wait(
            lambda: b"idle" in subprocess.run(state, env=environment, capture_output=True).stdout,
            folder,
        )
        stack.callback(subprocess.run, ["scancel", "--user=root"], env=environment)
        yield variables
