# What an archive keeps of its runs' metrics. The first pattern that matches EXPERIMENT/SWEEP applies.
#   keys: patterns of the metrics to keep
#   every: keep the first step, the last, each evaluated one and every Nth (default 1)
#   all_counts: keep each problem's count of right answers at every evaluation, not only at the first and the last

# Probes have few rows, and keys of their own.
"*/first_order": {keys: ["*"]}
"*/shares": {keys: [entropy, reward, dropped_frac, ledger/measured, ledger/probes/*, spearman/*, top_share/*, redone/*, eval/*]}

# Searches for settings. The tables of the first four average entropy over every step.
entropic/gains: &search {keys: [entropy, control/target, eval/*]}
entrop*/tuning: *search
flexible_control/tuning: *search
flexible_control/shapes_tuning: {keys: [entropy, reward, clip_frac]}
"*/*tuning*": &thinned {keys: [entropy, reward, control/target, control/floor, control/alpha, eval/*], every: 10}
control/smollm2*: {keys: [entropy, reward, control/*, eval/*]}
control/*: *thinned

"*":
  keys: [entropy, reward, reward/*, grad_norm, response_length, clip_frac, dropped_frac, clip/*, control/*, critic/*, ledger/*, eval/*, time/step]
