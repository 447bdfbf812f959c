from analysis.archives import SUFFIX
from analysis.archives import ArchivedRun as PackedRun
from analysis.archives import read_archive as read_pack
from analysis.archives import write_archive as write_pack

__all__ = ["SUFFIX", "PackedRun", "read_pack", "write_pack"]
