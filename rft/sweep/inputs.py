"""Mistakes that a valid config can still hold, found now rather than after hours in a queue."""

from collections.abc import Sequence
from pathlib import Path

import huggingface_hub

from rft.config import GraderSettings
from rft.data.hub import local_folder
from rft.data.load import REGISTERED
from rft.data.splits import SPLITS
from rft.errors import UserError
from rft.plugins import plugin_digests
from rft.registry import MODELS
from rft.reward import Rewards, load_problems_for
from rft.sweep.stages import Job, Source


def check_inputs(jobs: Sequence[Job], download: bool = False) -> None:
    """Opens the rewards and reads the data, and notes their digests in each job. Only `download` asks the Hub."""
    sources = dict.fromkeys(source for job in jobs for source in job.sources)
    for rewards in {source.rewards for source in sources} - {()}:
        with Rewards(dict.fromkeys(rewards, 1.0), GraderSettings()):
            pass
    digests = {source: _digests(source, download) for source in sources}
    for job in jobs:
        job.digests = sorted({digest for source in job.sources for digest in digests[source]})


def check_models(jobs: Sequence[Job], download: bool = False) -> None:
    for model in {job.model for job in jobs if job.model and job.model not in MODELS}:
        if Path(model).expanduser().is_dir():
            continue
        if model.startswith(("/", ".", "~")):
            raise UserError(f"model: there is no folder {model}")
        if download:
            try:
                huggingface_hub.snapshot_download(model, ignore_patterns="*/*")  # subfolders hold other formats
            except Exception as error:  # the faults of the network, the Hub and the cache share no base class
                raise UserError(f"model: cannot download {model}: {error}") from None


def _digests(source: Source, download: bool) -> list[str]:
    digests = list(plugin_digests(source.rewards).values())
    whole = SPLITS[source.name][0] if source.name in SPLITS else source.name
    if download or whole not in REGISTERED or local_folder(whole):
        problems = load_problems_for(source.rewards, source.name, or_usual=True, **dict(source.reading))
        digests.append(problems.fingerprint)
    return digests
