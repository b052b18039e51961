version: 1
levels: [example.com/block, example.com/rack]
gpu_resource: amd.com/gpu
scheduler_names: [gangpack]
kubernetes_version: "1.35"
fair_sharing: true
history: true
history_half_life: 3600
hold_preferred: 60
suspect_nodes: [a1]
scorer: fragmentation
scorer_mix: [{gpus: 0.5, cpu_milli: 4000, memory_mib: 1024, models: [T4]}]
preemption: false
minimum_run_time: 600
reserve_after: {queue/research: 1800}
repair_timeout: null
search_limit: 1000
cache: false
cache_watchdog: 30
