version: 1
levels: [example.com/block, example.com/rack, kubernetes.io/hostname]
fair_sharing: true
minimum_run_time: 600
reserve_after:
  queue/research: 1800
