"""`rft why`: sums the attributed steps of a run, replays those that are missing, and puts the result in words."""
