"""`rft check`: whether each path that a run would take is right on this machine, and how fast it is."""
