version: 1
enabled: true
scratch:
  - path: /mnt/optane/$USER
    budget: 100GB
    inodes: 2000000
  - /local/nvme
budget: 1.5t
opens_per_second: 5000
bytes_per_second: 2 GiB
darshan_logs: /lustre/logs
partitions: [gpu, 2024]
model: /etc/stager/model.json
cache: /local/cache
cache_budget: 50GB
cache_days: 3
broadcast: true
