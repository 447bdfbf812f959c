"""From an experiment's committed runs to its verdicts, tables and figures."""
