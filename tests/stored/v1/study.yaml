version: 1
seed: 7
cluster: {nodes: 4, gpus_per_node: 4, nodes_per_rack: 2, racks_per_block: 2}
quotas: {a: 1, b: 3}
generator: {jobs: 20, load: 0.5, tenants: 2, elastic: 0.25, urgent: 0.1}
jobs: {gpus_per_pod: 2, communication: 0.3, estimate_factor: null, checkpoint: 600, restart: 30}
network: {message: 1000000, links: [{bandwidth: 100000000000, latency: 0.000001}, {bandwidth: 10000000000, latency: 0.00001}]}
failures: {interval: 1000000, repair: 60}
policies:
  mine: {locality: require, level: rack, strict: true, reclaim: true, reserve_after: 5, reserve_gpus: 8, config: {hold_preferred: 60}}
sweep: {communication: [0, 0.5], levels: [rack]}
