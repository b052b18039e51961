# When does it pay to wait for a host, rack or block? Pods of 2 GPUs let even small gangs spread.
cluster: {nodes: 128}
generator: {jobs: 2000}
jobs: {gpus_per_pod: 2}
policies:
  prefer: {}
  hold-1h: {config: {hold_preferred: 3600}}
  require: {locality: require}
sweep:
  communication: [0, 0.2, 0.4, 0.6]
