"""Other trainers' logs, as runs with our keys.

`readers` turns each format into rows, `columns` gathers them as a stream, `keys` says which of their keys are ours,
and `load` joins these.
"""

from analysis.logs.load import Log, folder_name, read_logs, write_run_folders
from analysis.logs.readers import files_of

__all__ = ["Log", "files_of", "folder_name", "read_logs", "write_run_folders"]
