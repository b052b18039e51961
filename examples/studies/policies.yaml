# Five ways to run one cluster. Give a trace, or leave it out for generated jobs.
cluster: {nodes: 128, nodes_per_rack: 8, racks_per_block: 4}
policies: [blind, fifo, best-effort, backfill, balanced]
